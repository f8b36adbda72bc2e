#include "common.h"

#define GROW_INTERVAL_NS (100 * NS_PER_MS)
#define BATCH_STEP 1.2

enum { READINGS_PER_ADJUSTMENT = 5, RESPONSES_PER_WINDOW = 100 };

unsigned saker_control_threads(saker_thread_control *control, uint64_t now_ns, unsigned concurrency,
                               unsigned max, uint64_t active, uint64_t pending)
{
    if (control->busy_ns == 0) control->busy_ns = now_ns;
    if (active + pending >= concurrency) {
        control->busy_ns = now_ns;
        if (pending > concurrency && now_ns - control->grown_ns >= GROW_INTERVAL_NS) {
            control->grown_ns = now_ns;
            concurrency++;
        }
    } else {
        uint64_t spare_seconds = (now_ns - control->busy_ns) / NS_PER_SECOND;
        control->busy_ns += spare_seconds * NS_PER_SECOND;
        concurrency -= (unsigned)smaller(spare_seconds, concurrency - active - pending);
    }
    return (unsigned)larger(1, smaller(concurrency, max));
}

static void adjust_batch(saker_batch_control *control, unsigned max)
{
    double rate = control->rate;
    if (control->best_rate > 0 && (rate < 0.2 * control->best_rate || rate > 2 * control->best_rate)) {
        control->size = max;
        control->best_rate = rate;
        control->growing = false;
        return;
    }
    if (rate > control->best_rate) control->best_rate = rate;
    /* Even the largest batch no longer reaches the best rate, so forget that rate. */
    if (control->growing && control->size >= max) control->best_rate = rate;
    control->growing = control->growing ? rate < 0.98 * control->best_rate : rate <= 0.9 * control->best_rate;
    control->size = control->growing ? control->size * BATCH_STEP : control->size / BATCH_STEP;
}

unsigned saker_control_batch(saker_batch_control *control, uint64_t now_ns, uint64_t done, unsigned max)
{
    if (control->size == 0) *control = (saker_batch_control){.size = max, .began_ns = now_ns};
    control->done += done;
    uint64_t elapsed_ns = now_ns - control->began_ns;
    if (elapsed_ns >= NS_PER_SECOND) {
        double rate = (double)control->done * (double)NS_PER_SECOND / (double)elapsed_ns;
        control->rate = control->readings == 0 ? rate : 0.7 * control->rate + 0.3 * rate;
        control->done = 0;
        control->began_ns = now_ns;
        if (++control->readings % READINGS_PER_ADJUSTMENT == 0) adjust_batch(control, max);
    }
    if (control->size > max) control->size = max;
    if (control->size < 1) control->size = 1;
    return (unsigned)control->size;
}

bool saker_control_admit(saker_response_control *control, uint64_t waiting)
{
    bool admit = control->limit == 0 || waiting < control->limit;
    control->refused |= !admit;
    return admit;
}

static void adjust_limit(saker_response_control *control, uint64_t elapsed_ns, uint64_t target_ns)
{
    /* The limit aims well below the target, so that ordinary variation stays under it. */
    double load = (double)control->p90_ns / (double)target_ns;
    if (load > 0.8) {
        /* Little's law: as many may wait as are served in the time that each may spend waiting. */
        double served =
            0.6 * (double)target_ns * (double)control->window.count / (double)larger(elapsed_ns, 1);
        uint64_t limit = served < (double)UINT32_MAX ? (uint64_t)served : UINT32_MAX;
        if (control->limit != 0) limit = smaller(limit, control->limit - larger(1, control->limit / 8));
        control->limit = larger(limit, 1);
    } else if (load < 0.6 && control->refused) {
        control->limit += larger(1, control->limit / 8);
    }
}

void saker_control_response(saker_response_control *control, uint64_t now_ns, uint64_t took_ns,
                            uint64_t target_ns)
{
    /* Time before the window's first request arrived was idle, and says nothing about the rate. */
    if (control->window.count == 0)
        control->began_ns = larger(control->began_ns, now_ns - smaller(took_ns, now_ns));
    saker_histogram_record(&control->window, took_ns);
    uint64_t elapsed_ns = now_ns - control->began_ns;
    /* A change takes a response time to show. Judging sooner would correct the same error again and again. */
    if (elapsed_ns < target_ns) return;
    if (control->window.count < RESPONSES_PER_WINDOW && elapsed_ns < NS_PER_SECOND) return;
    control->p90_ns = saker_histogram_quantile(&control->window, 0.9);
    adjust_limit(control, elapsed_ns, larger(target_ns, 1));
    control->window = (saker_histogram){0};
    control->began_ns = now_ns;
    control->refused = false;
}
