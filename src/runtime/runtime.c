/* runtime.c: creating and destroying a runtime, and its log. */
#include "cell.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { DEFAULT_BLOCKING_THREADS = 16, DEFAULT_PHASE_TIMEOUT_MS = 5000, LOG_LINE_SIZE = 512 };

_Thread_local struct context saker__current;

static void log_to_stderr(void *arg, saker_log_level level, const char *line)
{
    (void)arg;
    if (level != SAKER_LOG_INFO) (void)fprintf(stderr, "libsaker: %s\n", line);
}

static saker_runtime_options with_defaults(const saker_runtime_options *given)
{
    saker_runtime_options options = given != NULL ? *given : (saker_runtime_options){0};
    if (options.simulated) options.workers = 1;
    if (options.workers == 0) options.workers = smaller(uv_available_parallelism(), SAKER_MAX_WORKERS);
    if (options.blocking_threads == 0) options.blocking_threads = DEFAULT_BLOCKING_THREADS;
    if (options.phase_timeout_ms == 0) options.phase_timeout_ms = DEFAULT_PHASE_TIMEOUT_MS;
    if (options.log == NULL) options.log = log_to_stderr;
    if (options.seed == 0 && !options.simulated) options.seed = uv_hrtime();
    return options;
}

static saker_status start(saker_runtime *rt)
{
    while (rt->worker_count < rt->options.workers) {
        struct worker *worker = &rt->workers[rt->worker_count];
        worker->rt = rt;
        worker->index = rt->worker_count;
        saker_status status = saker__worker_init(worker);
        if (status != SAKER_OK) return status;
        rt->worker_count++;
    }
    rt->blocking_pool = saker__pool_create(rt, "saker-blocking", rt->options.blocking_threads);
    if (rt->blocking_pool == NULL) return SAKER_ENOMEM;
    while (!rt->options.simulated && rt->threads_started < rt->worker_count) {
        struct worker *worker = &rt->workers[rt->threads_started];
        saker_status status =
            saker__thread_start(&worker->thread, "saker-worker", saker__worker_main, worker);
        if (status != SAKER_OK) return status;
        rt->threads_started++;
    }
    return saker__guardians_start(rt);
}

saker_status saker_runtime_create(const saker_runtime_options *options, saker_runtime **out)
{
    saker_runtime_options settled = with_defaults(options);
    if (settled.workers > SAKER_MAX_WORKERS) return SAKER_EINVAL;
    void *allocation =
        calloc(1, CACHE_LINE + sizeof(saker_runtime) + settled.workers * sizeof(struct worker));
    if (allocation == NULL) return SAKER_ENOMEM;
    saker_runtime *rt = align_to_cache_line(allocation);
    rt->allocation = allocation;
    rt->workers = (struct worker *)(rt + 1);
    rt->options = settled;
    STORE_RELAXED(rt->random_state, mix64(settled.seed));
    run_queue_init(&rt->injected);
    pthread_mutex_init(&rt->lock, NULL);
    saker__condvar_init(&rt->joins);
    saker__memory_init(&rt->memory, !settled.no_pools);

    saker_status status = start(rt);
    if (status != SAKER_OK) {
        saker_runtime_destroy(rt);
        return status;
    }
    *out = rt;
    return SAKER_OK;
}

void saker_runtime_destroy(saker_runtime *rt)
{
    if (rt == NULL) return;
    if (rt->root.id != 0) {
        saker_runtime_stop(rt);
        saker_runtime_wait(rt);
    }
    saker__stages_close(rt);
    saker_sim_run(rt);
    atomic_store(&rt->quitting, true);
    for (unsigned i = 0; i < rt->threads_started; i++) saker__wake(rt, i);
    for (unsigned i = 0; i < rt->threads_started; i++) pthread_join(rt->workers[i].thread, NULL);
    for (unsigned i = 0; i < rt->threads_started; i++) saker__standby_join(&rt->workers[i]);
    saker__pools_destroy(rt);

    for (unsigned i = 0; i < rt->worker_count; i++) saker__worker_destroy(&rt->workers[i]);
    saker__stages_destroy(rt);
    saker__events_destroy(rt);
    saker__guardians_destroy(rt);
    saker__memory_destroy(&rt->memory);
    saker__condvar_destroy(&rt->joins);
    pthread_mutex_destroy(&rt->lock);
    free(rt->allocation);
}

unsigned saker_worker_count(const saker_runtime *rt)
{
    return rt->worker_count;
}

int saker_worker_index(const saker_runtime *rt)
{
    const struct worker *worker = local_worker(rt);
    return worker != NULL ? (int)worker->index : -1;
}

uint64_t saker_trace(void)
{
    return saker__current.trace;
}

void saker_trace_set(uint64_t trace)
{
    saker__current.trace = trace;
}

uint64_t saker__random(saker_runtime *rt)
{
    const uint64_t step = UINT64_C(0x9e3779b97f4a7c15);
    return mix64(atomic_fetch_add_explicit(&rt->random_state, step, memory_order_relaxed));
}

void saker__log(saker_runtime *rt, saker_log_level level, const char *format, ...)
{
    char line[LOG_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    rt->options.log(rt->options.log_arg, level, line);
}

const char *saker_strerror(saker_status status)
{
    switch (status) {
    case SAKER_OK: return "success";
    case SAKER_UNHANDLED: return "unhandled";
    case SAKER_STOP: return "stopped";
    case SAKER_ENOMEM: return "out of memory";
    case SAKER_EINVAL: return "invalid argument";
    case SAKER_EFULL: return "full";
    case SAKER_EGONE: return "no longer running";
    case SAKER_EEXIST: return "already taken";
    case SAKER_ETIMEOUT: return "timed out";
    case SAKER_ETHREAD: return "not allowed on this thread";
    case SAKER_EFAILED: return "failed";
    case SAKER_EKILLED: return "killed";
    case SAKER_EPACT: return "a watched actor stopped, and the notice went unhandled";
    default: break;
    }
    const char *description = status < 0 && status > SAKER_ENOMEM ? strerrordesc_np(-status) : NULL;
    return description != NULL ? description : "a cause of the program's own";
}
