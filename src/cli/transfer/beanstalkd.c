/* beanstalkd.c: moves a running beanstalkd's jobs for `saker import`.
 *
 * beanstalkd shows only the head of each list, so jobs have to be moved rather than copied. Each is deleted
 * there only once it is stored here, so an interruption loses none, and may double one batch. Only ready jobs
 * are ever reserved: a lost connection would make a delayed or buried one ready. */
#include <inttypes.h>

#include "cli/transfer/beanstalkd_link.h"
#include "cli/transfer/sink.h"
#include "protocol/beanstalk/beanstalk.h"
#include "protocol/beanstalk/tubes.h"
#include "queue/time_limit.h"

enum { BATCH_MAX = 250 };

/* In the order that they are moved, as a delayed job may become ready meanwhile. */
enum job_state { JOB_BURIED, JOB_DELAYED, JOB_READY, JOB_RESERVED };
static const char *const state_names[] = {"buried", "delayed", "ready", "reserved"};

struct job {
    int64_t id, priority, time_to_run, time_left;
    enum job_state state;
};

struct source {
    struct beanstalkd_link link;
    struct sink *sink;
    struct error *error;
    char tube[QUEUE_NAME_MAX + 1], dead_letter_queue[QUEUE_NAME_MAX + 1];
    struct job batch[BATCH_MAX];
    size_t count;
    bool holds_batch;  /* It has reserved these jobs. */
    size_t neighbours; /* How many consecutive ids to try, starting at the next delayed job's. */
    int64_t doubled;   /* Jobs that a worker took after they were stored here. */
};

static void send_for_each_job(struct source *source, const char *command)
{
    for (size_t i = 0; i < source->count; i++)
        buffer_printf(&source->link.commands, "%s %" PRId64 "\r\n", command, source->batch[i].id);
}

static bool reserve_some(struct source *source, size_t most)
{
    struct beanstalkd_link *link = &source->link;
    for (size_t i = 0; i < most; i++) buffer_add(&link->commands, SLICE("reserve-with-timeout 0\r\n"));
    for (size_t i = 0; i < most; i++) {
        if (!beanstalkd_expect(link, "RESERVED TIMED_OUT DEADLINE_SOON")) return false;
        if (beanstalkd_said(link, "RESERVED")) source->batch[source->count++].id = link->id;
    }
    return true;
}

/* Fills the batch with ids. Buried jobs come one at a time, to keep their order, and so do the ready jobs of
 * a paused tube. Delayed ones are guessed at: those that were put together have neighbouring ids. */
static bool choose_batch(struct source *source, enum job_state state, size_t most)
{
    struct beanstalkd_link *link = &source->link;
    buffer_printf(&link->commands, "peek-%s\r\n", state_names[state]);
    if (!beanstalkd_expect(link, "FOUND NOT_FOUND")) return false;
    source->count = 0;
    if (!beanstalkd_said(link, "FOUND")) return true;
    int64_t head = link->id;
    if (state == JOB_READY && !reserve_some(source, most)) return false;
    source->holds_batch = source->count > 0;
    size_t count = source->holds_batch ? 0 : state == JOB_DELAYED ? source->neighbours : 1;
    for (size_t i = 0; i < count; i++) source->batch[source->count++].id = head + (int64_t)i;
    return true;
}

static enum job_state read_state(const struct beanstalkd_link *link)
{
    enum job_state state = JOB_BURIED;
    while (state < JOB_RESERVED && !slice_equal(beanstalkd_text(link, "state"), slice_of(state_names[state])))
        state++;
    return state;
}

/* Keeps the jobs that are this tube's, and in that state. */
static bool describe_batch(struct source *source, enum job_state wanted)
{
    struct beanstalkd_link *link = &source->link;
    send_for_each_job(source, "stats-job");
    size_t kept = 0;
    for (size_t i = 0; i < source->count; i++) {
        if (!beanstalkd_expect(link, "OK NOT_FOUND")) return false;
        enum job_state state = read_state(link);
        if (state == JOB_RESERVED && source->holds_batch) state = JOB_READY;
        if (state != wanted || !slice_equal(beanstalkd_text(link, "tube"), slice_of(source->tube))) continue;
        source->batch[kept++] = (struct job){.id = source->batch[i].id,
                                             .priority = beanstalkd_number(link, "pri"),
                                             .time_to_run = beanstalkd_number(link, "ttr"),
                                             .time_left = beanstalkd_number(link, "time-left"),
                                             .state = state};
    }
    source->count = kept;
    source->neighbours = MIN(2 * MAX(kept, 1), BATCH_MAX);
    return true;
}

/* beanstalkd rounds the time down, and a job must not run early. */
static int64_t delay_of(struct source *source, const struct job *job)
{
    if (job->state != JOB_DELAYED) return 0;
    if (job->time_left < OP_TIME_MAX / SECOND_MS) return (MAX(job->time_left, 0) + 1) * SECOND_MS;
    sink_warn(source->sink, false,
              "job %" PRId64 " of tube '%s' is now delayed by 366 days, which is the longest", job->id,
              source->tube);
    return OP_TIME_MAX;
}

static bool put_job(struct source *source, const struct job *job)
{
    bool is_buried = job->state == JOB_BURIED;
    char seconds[sizeof "-9223372036854775808"];
    snprintf(seconds, sizeof seconds, "%" PRId64, job->time_to_run);
    struct json_tree limit = {
        .name = slice_of(TIME_LIMIT_ATTRIBUTE), .text = slice_of(seconds), .type = TREE_STRING};
    struct record record = {.body = buffer_slice(&source->link.data),
                            .priority = priority_from_beanstalk(job->priority),
                            .delay_ms = delay_of(source, job),
                            .source = slice_of(is_buried ? source->tube : NULL),
                            .attributes =
                                &(struct json_tree){.first = &limit, .count = 1, .type = TREE_OBJECT}};
    struct sink *sink = source->sink;
    sink->position = job->id;
    progress_add(&sink->progress, 1);
    return sink->put(sink, is_buried ? source->dead_letter_queue : source->tube, &record, source->error);
}

static bool store_batch(struct source *source)
{
    send_for_each_job(source, "peek");
    size_t kept = 0;
    for (size_t i = 0; i < source->count; i++) {
        if (!beanstalkd_expect(&source->link, "FOUND NOT_FOUND")) return false;
        if (!beanstalkd_said(&source->link, "FOUND")) continue;
        if (!put_job(source, &source->batch[i])) return false;
        source->batch[kept++] = source->batch[i];
    }
    source->count = kept;
    return source->sink->flush(source->sink, source->error);
}

static bool delete_batch(struct source *source)
{
    send_for_each_job(source, "delete");
    for (size_t i = 0; i < source->count; i++) {
        if (!beanstalkd_expect(&source->link, "DELETED NOT_FOUND")) return false;
        source->doubled += beanstalkd_said(&source->link, "NOT_FOUND");
    }
    return true;
}

static bool read_tube_stats(struct source *source)
{
    buffer_printf(&source->link.commands, "stats-tube %s\r\n", source->tube);
    return beanstalkd_expect(&source->link, "OK");
}

static int64_t count_in(const struct source *source, enum job_state state)
{
    char key[sizeof "current-jobs-reserved"];
    snprintf(key, sizeof key, "current-jobs-%s", state_names[state]);
    return beanstalkd_number(&source->link, key);
}

static int64_t count_all(const struct source *source)
{
    int64_t sum = 0;
    for (enum job_state state = JOB_BURIED; state <= JOB_RESERVED; state++) sum += count_in(source, state);
    return sum;
}

/* Moves about as many as there are now, so that it ends even while producers go on. */
static bool move_jobs(struct source *source, enum job_state state)
{
    if (!read_tube_stats(source)) return false;
    bool is_paused = beanstalkd_number(&source->link, "pause-time-left") > 0;
    if (is_paused && state == JOB_READY)
        sink_warn(source->sink, false, "tube '%s' is paused, and its queue here is not", source->tube);
    for (int64_t left = count_in(source, state); left > 0; left -= (int64_t)MAX(source->count, 1)) {
        if (!choose_batch(source, state, is_paused ? 1 : (size_t)MIN(left, BATCH_MAX))) return false;
        if (source->count == 0) break;
        if (!describe_batch(source, state) || !store_batch(source) || !delete_batch(source)) return false;
    }
    return true;
}

static bool move_tube(struct source *source, const char *watched_before)
{
    struct beanstalkd_link *link = &source->link;
    buffer_printf(&link->commands, "use %s\r\nwatch %s\r\n", source->tube, source->tube);
    if (!beanstalkd_expect(link, "USING") || !beanstalkd_expect(link, "WATCHING")) return false;
    if (strcmp(watched_before, source->tube) != 0) {
        buffer_printf(&link->commands, "ignore %s\r\n", watched_before);
        if (!beanstalkd_expect(link, "WATCHING")) return false;
    }
    if (!read_tube_stats(source)) return false;
    if (count_in(source, JOB_BURIED) &&
        !source->sink->find_dead_letter_queue(source->sink, source->tube, source->dead_letter_queue,
                                              source->error))
        return false;
    for (enum job_state state = JOB_BURIED; state <= JOB_READY; state++)
        if ((state != JOB_BURIED || count_in(source, state)) && !move_jobs(source, state)) return false;
    if (!read_tube_stats(source)) return false;
    if (count_all(source))
        sink_warn(source->sink, true,
                  "tube '%s' still has %" PRId64 " reserved or new jobs: stop its clients and import again",
                  source->tube, count_all(source));
    return true;
}

static bool move_tubes(struct source *source)
{
    struct beanstalkd_link *link = &source->link;
    buffer_add(&link->commands, SLICE("list-tubes\r\n"));
    if (!beanstalkd_expect(link, "OK")) return false;
    struct buffer list = link->data;
    link->data = (struct buffer){0};
    bool done = true;
    for (struct slice lines = buffer_slice(&list); done && lines.size;) {
        struct slice name = slice_cut(&lines, '\n');
        if (!slice_equal(slice_cut(&name, ' '), SLICE("-")) || !tube_name_valid(name)) continue;
        char watched_before[sizeof source->tube];
        memcpy(watched_before, source->tube, sizeof watched_before);
        snprintf(source->tube, sizeof source->tube, "%.*s", SLICE_ARGS(name));
        done = move_tube(source, watched_before);
    }
    buffer_free(&list);
    return done;
}

/* saker may have taken over beanstalkd's port. Moving its messages as jobs would strip them of what a job
 * cannot hold, such as groups, attributes and failures. */
static bool check_not_saker(struct source *source, const char *where)
{
    buffer_add(&source->link.commands, SLICE("stats\r\n"));
    if (!beanstalkd_expect(&source->link, "OK")) return false;
    struct slice build = beanstalkd_text(&source->link, "version");
    slice_cut(&build, '+');
    return !slice_starts_with(build, SLICE("saker")) ||
           error_set(source->error, "%s is saker, not beanstalkd: to copy its queues, use `saker export`",
                     where);
}

bool beanstalkd_import(const char *where, struct sink *sink, struct error *error)
{
    struct source source = {.sink = sink, .error = error, .tube = "default", .neighbours = 1};
    sink->unit = "job";
    sink->progress = progress_start("Importing", PROGRESS_ITEMS, 0);
    bool done = beanstalkd_connect(&source.link, where, error) && check_not_saker(&source, where) &&
                move_tubes(&source);
    if (source.doubled)
        sink_warn(sink, false, "workers took %" PRId64 " jobs while they were moved, so those may run twice",
                  source.doubled);
    beanstalkd_close(&source.link);
    return done;
}
