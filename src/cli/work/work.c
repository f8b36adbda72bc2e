/* work.c: `saker work`: its options, and the main thread, which starts the slots and decides when they stop.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/signals.h"
#include "cli/text.h"
#include "cli/work/job.h"
#include "cli/work/pool.h"

enum { JOBS, TIMEOUT, TRIES, BACKOFF, NO_RETRY_STATUS, DEAD_LETTER, LEASE, UNTIL_EMPTY };
enum { MOST_JOBS = 200, MOST_QUEUES = 100, TICK_MS = 50, COUNT_EVERY_MS = 100, REQUEST_TIMEOUT_MS = 3000 };

static const struct command_option options[] = {
    [JOBS] = {OPTION("jobs", TAKES_COUNT, "N", "Run this many at once"), .initial = "1", .letter = 'j',
              .least = 1, .most = MOST_JOBS},
    [TIMEOUT] = {OPTION("timeout", TAKES_DURATION, "TIME", "End a job that runs longer, as a failed try")},
    [TRIES] = {OPTION("tries", TAKES_COUNT, "N", "Tries for each message"), .initial = "5", .least = 1,
               .most = INT32_MAX},
    [BACKOFF] = {OPTION("backoff", TAKES_DURATION, "TIME",
                        "The delay after a first failure; it doubles with each further one"),
                 .initial = "1s", .most = OP_TIME_MAX},
    [NO_RETRY_STATUS] = {OPTION("no-retry-status", TAKES_TEXT, "N,...",
                                "Exit statuses that make a message dead at once")},
    [DEAD_LETTER] = {OPTION("dead-letter", TAKES_QUEUE, "QUEUE",
                            "Where a message goes after its last try; otherwise QUEUE-dead")},
    [LEASE] =
        {OPTION(
             "lease", TAKES_DURATION, "TIME",
             "How soon a lost worker's messages come back, and about how long a job outlasts a lost server"),
         .initial = "10s", .least = SECOND_MS, .most = DAY_MS},
    [UNTIL_EMPTY] = {FLAG("until-empty",
                          "Stop once the queues hold nothing; exit with 6 if any message failed for good")},
    {0},
};

struct main_loop {
    struct slot_pool pool;
    struct api *api;
    int signals, interruption;
    struct slot *slots;
    size_t slots_started;
    struct relay output; /* Open while there is a progress line for the jobs' standard output to avoid. */
    int64_t counted_at;
};

static void handle_signal(struct main_loop *loop)
{
    struct signalfd_siginfo signal;
    if (read(loop->signals, &signal, sizeof signal) != sizeof signal) return;
    bool again = loop->interruption;
    loop->interruption = (int)signal.ssi_signo;
    pool_advance(&loop->pool, again ? POOL_ABORTING : POOL_FINISHING);
    pool_say(&loop->pool,
             again ? "ending the running jobs" : "letting running jobs finish; interrupt again to end them");
}

static void poll_events(struct main_loop *loop, int timeout_ms)
{
    enum { SIGNALS, WAKE, OUTPUT, FIRST_SLOT };
    struct pollfd watched[FIRST_SLOT + MOST_JOBS] = {
        [SIGNALS] = {.fd = loop->signals, .events = POLLIN},
        [WAKE] = {.fd = loop->pool.wake_fd, .events = POLLIN},
        [OUTPUT] = {.fd = loop->output.ends[0], .events = POLLIN}};
    for (size_t i = 0; i < loop->slots_started; i++)
        watched[FIRST_SLOT + i] = (struct pollfd){.fd = loop->slots[i].errors.ends[0], .events = POLLIN};
    poll(watched, FIRST_SLOT + loop->slots_started, timeout_ms);
    if (watched[SIGNALS].revents) handle_signal(loop);
    if (watched[WAKE].revents && eventfd_read(loop->pool.wake_fd, &(eventfd_t){0}) == 0) loop->counted_at = 0;
    if (watched[OUTPUT].revents) relay_forward(&loop->pool, &loop->output);
    for (size_t i = 0; i < loop->slots_started; i++)
        if (watched[FIRST_SLOT + i].revents) relay_forward(&loop->pool, &loop->slots[i].errors);
}

static void show_progress(struct main_loop *loop, int64_t left)
{
    struct slot_pool *pool = &loop->pool;
    int64_t failed = pool->failed, done = pool->succeeded + failed;
    char note[64];
    snprintf(note, sizeof note, "%s failed", human_count(failed).text);
    pthread_mutex_lock(&pool->screen);
    pool->progress.total = done + left;
    pool->progress.note = failed ? note : NULL;
    if (!pool->mid_line) progress_add(&pool->progress, done - pool->progress.done);
    pool->progress.note = NULL;
    pthread_mutex_unlock(&pool->screen);
}

/* Totals over the worker's queues. Delayed and leased messages count, as any of them may yet need a try. */
struct queue_totals {
    int64_t messages, arrivals;
};

static bool count_messages(struct main_loop *loop, struct queue_totals *totals)
{
    struct slot_pool *pool = &loop->pool;
    *totals = (struct queue_totals){0};
    for (struct worked_queue *queue = pool->queues; queue < pool->queues + pool->queue_count; queue++) {
        api_begin(loop->api, "GET", queue->name, "");
        const struct json_tree *stats = api_send_for_tree(loop->api);
        if (!stats && !api_refused_as(loop->api, "no_such_queue")) return false;
        totals->messages += queue_depth(stats);
        const struct json_tree *counters = tree_get(stats, "counters");
        totals->arrivals += tree_get_integer(counters, "puts") + tree_get_integer(counters, "moved_in");
        bool stuck = queue_depth(stats) && tree_is_true(tree_get(stats, "paused"));
        if (stuck && !queue->told_of_pause)
            pool_say(pool, "'%s' is paused; waiting for `saker resume`", queue->name);
        queue->told_of_pause = stuck;
    }
    return true;
}

/* Queues are counted one at a time, and meanwhile a job may put to one that has been counted, and end. So
 * several queues are known to be empty only if a second count finds that nothing has arrived. */
static bool stayed_empty(struct main_loop *loop, const struct queue_totals *first)
{
    struct queue_totals second;
    return loop->pool.queue_count == 1 ||
           (count_messages(loop, &second) && !second.messages && second.arrivals == first->arrivals);
}

static void stop_if_empty(struct main_loop *loop)
{
    if (boot_clock_ms() - loop->counted_at < COUNT_EVERY_MS) return;
    struct queue_totals totals;
    bool counted = count_messages(loop, &totals);
    loop->counted_at = boot_clock_ms();
    if (!counted) return;
    if (totals.messages)
        show_progress(loop, totals.messages);
    else if (stayed_empty(loop, &totals))
        pool_advance(&loop->pool, POOL_FINISHING);
}

/* Where no option says otherwise, the queue's own rules for failures apply. The server enforces its limit
 * of deliveries anyway, so the worker keeps within it, to record the exit status and count the failure. */
static void adopt_settings(struct slot_pool *pool, struct worked_queue *queue,
                           const struct option_value *given, const json_t *settings)
{
    int64_t limit = member_number(settings, "max_deliveries"),
            backoff = member_number(settings, "retry_backoff");
    struct slice setting = member_text(settings, "dead_letter_queue");
    queue->tries = given[TRIES].number;
    if (limit && (!given[TRIES].given || limit < queue->tries)) queue->tries = limit;
    queue->backoff_ms = backoff && !given[BACKOFF].given ? backoff : given[BACKOFF].number;
    queue->longest_backoff_ms = settings ? member_number(settings, "retry_backoff_max") : HOUR_MS;
    char room[QUEUE_NAME_MAX];
    struct slice target = pool->dead_letter_queue
                              ? slice_of(pool->dead_letter_queue)
                              : dead_letter_name_for(slice_of(queue->name), setting, room);
    snprintf(queue->dead_letter_queue, sizeof queue->dead_letter_queue, "%.*s", SLICE_ARGS(target));
    if (strcmp(queue->dead_letter_queue, queue->name) == 0)
        pool_give_up(pool, EXIT_USAGE, "--dead-letter must name another queue");
}

/* Waits for the server and reads the queue's settings. A long-running worker may well start before its
 * server, or before the first put has created its queue. */
static void read_settings(struct main_loop *loop, struct worked_queue *queue,
                          const struct option_value *given)
{
    struct slot_pool *pool = &loop->pool;
    struct api *api = loop->api;
    api->timeout_ms = REQUEST_TIMEOUT_MS;
    while (pool->phase == POOL_WORKING) {
        json_t *reply = api_call(api, "GET", queue->name, "/settings");
        if (reply || api_refused_as(api, "no_such_queue")) {
            pool_note_contact(pool, api, reply);
            if (!reply)
                pool_say(pool, "there is no queue '%s' yet%s", queue->name,
                         strchr(queue->name, ',') ? "; to name several, put spaces between them" : "");
            adopt_settings(pool, queue, given, json_object_get(reply, "settings"));
            return;
        }
        if (pool->until_empty || !api_may_recover(api)) {
            pool_give_up(pool, api->exit_status, api->error.text);
            return;
        }
        pool_note_contact(pool, api, false);
        poll_events(loop, RETRY_MS);
    }
}

static void relay_output_on_a_terminal(struct main_loop *loop)
{
    if (loop->pool.until_empty && isatty(STDERR_FILENO) && isatty(STDOUT_FILENO) && relay_open(&loop->output))
        loop->pool.job_output = loop->output.ends[1];
}

/* Jobs inherit the limit, so it is raised only as far as the slots need. */
static void allow_descriptors(size_t slot_count)
{
    enum { PER_SLOT = 10 };
    struct rlimit limit;
    rlim_t needed = (slot_count + 1) * PER_SLOT;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < needed)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){MIN(needed, limit.rlim_max), limit.rlim_max});
}

static bool start_slot(struct slot *slot, const struct invocation *args)
{
    struct slot_pool *pool = slot->pool;
    if (!relay_open(&slot->errors)) {
        error_set_errno(&slot->api.error, errno, "cannot make a pipe");
    } else if (api_open(&slot->api, args->server)) {
        pool->slots_running++;
        int failure = pthread_create(&slot->thread, NULL, slot_run, slot);
        if (!failure) return true;
        pool->slots_running--;
        error_set_errno(&slot->api.error, failure, "cannot start a thread");
    }
    pool_give_up(pool, EXIT_FAILURE, slot->api.error.text);
    api_close(&slot->api);
    relay_close(pool, &slot->errors);
    return false;
}

static void run_slots(struct main_loop *loop, const struct invocation *args, const struct watchdog *watchdog)
{
    struct slot_pool *pool = &loop->pool;
    struct slot *slots = loop->slots = calloc(watchdog->count, sizeof *slots);
    if (!slots) {
        pool_give_up(pool, EXIT_FAILURE, "out of memory");
        return;
    }
    allow_descriptors(watchdog->count);
    for (size_t i = 0; i < watchdog->count && pool->phase == POOL_WORKING; loop->slots_started = ++i) {
        slots[i] = (struct slot){.pool = pool, .watched = &watchdog->jobs[i]};
        if (!start_slot(&slots[i], args)) break;
    }
    while (pool->slots_running) {
        poll_events(loop, TICK_MS);
        if (pool->until_empty && pool->phase == POOL_WORKING) stop_if_empty(loop);
    }
    for (size_t i = 0; i < loop->slots_started; i++) {
        pthread_join(slots[i].thread, NULL);
        api_close(&slots[i].api);
        relay_close(pool, &slots[i].errors);
    }
    free(slots);
}

static void report_failures(struct slot_pool *pool)
{
    struct buffer advice = {0};
    const char *last = "";
    for (const struct worked_queue *queue = pool->queues; queue < pool->queues + pool->queue_count; queue++) {
        if (!queue->has_failures || strcmp(queue->dead_letter_queue, last) == 0) continue;
        last = queue->dead_letter_queue;
        buffer_printf(&advice, "%ssaker peek %s", advice.size ? "; " : "", last);
    }
    pool_say(pool, "%s done, %s failed; see: %.*s", human_count(pool->succeeded).text,
             human_count(pool->failed).text, SLICE_ARGS(buffer_slice(&advice)));
    buffer_free(&advice);
}

static int report_outcome(struct main_loop *loop)
{
    struct slot_pool *pool = &loop->pool;
    if (pool->until_empty && pool->failed)
        report_failures(pool);
    else if (pool->until_empty && !pool->exit_status && isatty(STDERR_FILENO))
        pool_say(pool, "%s done", human_count(pool->succeeded).text);
    if (pool->exit_status) return pool->exit_status;
    if (pool->phase == POOL_ABORTING || (pool->until_empty && loop->interruption))
        return SIGNAL_STATUS + loop->interruption;
    return pool->until_empty && pool->failed ? EXIT_JOBS_FAILED : EXIT_SUCCESS;
}

static int run_pool(struct main_loop *loop, const struct invocation *args)
{
    struct slot_pool *pool = &loop->pool;
    struct watchdog watchdog;
    struct error error;
    signal(SIGCHLD, SIG_DFL); /* Were it left ignored, exit statuses would be lost. */
    loop->signals = signals_catch(0, &error);
    if (loop->signals < 0) return command_fail(EXIT_FAILURE, "%s", error.text);
    int period_ms = (int)MIN(pool->lease_ms / 40, SECOND_MS);
    if (!watchdog_start(&watchdog, (size_t)args->options[JOBS].number, period_ms, &error)) {
        close(loop->signals);
        return command_fail(EXIT_FAILURE, "%s", error.text);
    }
    pool->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (pool->wake_fd < 0) pool_give_up(pool, EXIT_FAILURE, strerror(errno));
    relay_output_on_a_terminal(loop);
    for (size_t i = 0; i < pool->queue_count; i++) read_settings(loop, &pool->queues[i], args->options);
    run_slots(loop, args, &watchdog);
    relay_close(pool, &loop->output);
    if (pool->wake_fd >= 0) close(pool->wake_fd);
    close(loop->signals);
    watchdog_stop(&watchdog);
    return report_outcome(loop);
}

/* The operands before `--` are the queues. If it comes first, as for a name that starts with a dash, there
 * is one queue. */
static int read_queues(const struct invocation *args, struct worked_queue *queues, size_t *count)
{
    /* Otherwise an option meant for the command could be taken for the worker's. */
    if (args->before_dashes == args->operand_count)
        return command_fail(EXIT_USAGE, "write -- before the command: saker work %s -- %s", args->operands[0],
                            args->operands[1]);
    *count = (size_t)MAX(args->before_dashes, 1);
    if (*count > MOST_QUEUES) return command_fail(EXIT_USAGE, "name at most %d queues", MOST_QUEUES);
    for (size_t i = 0; i < *count; i++) {
        struct error error;
        const char *name = queues[i].name = args->operands[i];
        if (!check_queue_name(name, &error)) return command_fail(EXIT_USAGE, "%s", error.text);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(queues[earlier].name, name) == 0)
                return command_fail(EXIT_USAGE, "the queue '%s' is given twice", name);
    }
    return EXIT_SUCCESS;
}

static int read_final_statuses(const struct option_value *option, struct slot_pool *pool)
{
    for (struct slice rest = slice_of(option->given ? option->text : ""); rest.size;) {
        int64_t status;
        if (!slice_to_int(slice_trim(slice_cut(&rest, ',')), &status) || status < 1 || status > UINT8_MAX)
            return command_fail(EXIT_USAGE, "--no-retry-status takes statuses from 1 to 255, such as 65,66");
        pool->is_final_status[status] = true;
    }
    return EXIT_SUCCESS;
}

static int run_work(const struct invocation *args, struct api *api)
{
    const struct option_value *given = args->options;
    struct worked_queue queues[MOST_QUEUES] = {0};
    size_t queue_count = 0;
    int status = read_queues(args, queues, &queue_count);
    if (status != EXIT_SUCCESS) return status;
    struct error error;
    char *program = job_find_program(args->operands[queue_count], &error);
    if (!program) return command_fail(EXIT_USAGE, "%s", error.text);
    struct main_loop loop = {.api = api, .output.ends = {-1, -1}};
    loop.pool =
        (struct slot_pool){.queues = queues,
                           .queue_count = queue_count,
                           .program = program,
                           .arguments = args->operands + queue_count,
                           .timeout_ms = given[TIMEOUT].number,
                           .lease_ms = given[LEASE].number,
                           .until_empty = given[UNTIL_EMPTY].given,
                           .job_output = STDOUT_FILENO,
                           .dead_letter_queue = given[DEAD_LETTER].given ? given[DEAD_LETTER].text : NULL,
                           .screen = PTHREAD_MUTEX_INITIALIZER,
                           .progress = progress_start("Working", PROGRESS_ITEMS, 0)};
    status = read_final_statuses(&given[NO_RETRY_STATUS], &loop.pool);
    if (status == EXIT_SUCCESS) status = run_pool(&loop, args);
    free(program);
    return status;
}

const struct subcommand work_command = {
    .name = "work",
    .operands = "QUEUE... -- COMMAND...",
    .fewest = 2,
    .most = OPERANDS_ANY,
    .summary = "Run a command for each message",
    .details =
        "The body is the command's standard input, and SAKER_QUEUE, SAKER_ID, SAKER_TRY, SAKER_GROUP and "
        "SAKER_ATTRIBUTES describe the message. Exit status 0 confirms it. Any other brings it back after a "
        "delay, and after the last try it goes to QUEUE-dead. Each failure keeps the status and the end of "
        "standard error. If the queue sets "
        "max_deliveries, retry_backoff or dead_letter_queue, those are the defaults.\n"
        "With several queues, each message comes from the first that has one to give.\n"
        "The worker waits out a server restart. Ctrl-C lets running jobs finish, and a second one ends them. "
        "A job is also ended if its lease or its worker is lost. Its message then comes back, so a job "
        "should be safe to run twice.\n",
    .examples = "saker work mail -- sendmail -t\n"
                "saker work urgent bulk -j 4 -- ./handle\n"
                "saker work urls -j 8 --timeout 1m -- xargs -d '\\n' wget -q --\n"
                "saker work reports --until-empty -- sh -c 'gzip -- \"$(cat)\"'\n",
    .options = options,
    .run_on_server = run_work,
};
