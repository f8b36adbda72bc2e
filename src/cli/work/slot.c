/* slot.c: a message's way through a worker: lease, run, renew, settle.
 *
 * A message is confirmed only after its job has exited with 0.
 * A lease is reckoned from when it was asked for, and the job is dead before that runs out, so it never runs
 * beside a second try. Whatever else goes wrong, the lease ends and the message comes back. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/client/record.h"
#include "cli/text.h"
#include "cli/work/job.h"
#include "cli/work/pool.h"

enum {
    TICK_MS = 25,
    /* The longest poll for a message, and so the longest that a slot takes to stop. A lease request is never
     * abandoned, because the server might still grant it. */
    LONGEST_WAIT_MS = 500,
    SHORT_WAIT_MS = 100,
    FIRST_WAIT_MS = 2,
    LONGEST_RENEWAL_MS = 4000,
    REQUEST_TIMEOUT_MS = 20000,
    GRACE_MS = 5000,           /* From SIGTERM to SIGKILL. */
    LONGEST_VARIABLE = 100000, /* Linux refuses one over 128 KiB. */
    TIMEOUT_STATUS = 124,      /* As timeout(1) has it. */
};

enum ending { EXITED, TIMED_OUT, LEASE_LOST, ABORTED };

struct delivery {
    struct slot *slot;
    struct worked_queue *queue;
    struct record record;
    struct slice receipt;
    int64_t id, try;
    int64_t renew_at, warn_at, kill_at; /* The job gets SIGTERM at `warn_at`, unless the lease is renewed. */
    bool withdrawn;                     /* The server has said that it is no longer ours. */
};

struct job_failure {
    int status; /* As a shell gives it, or 0 if it is unknown. */
    char words[80];
};

static void note_lease(struct delivery *delivery, int64_t asked_at)
{
    int64_t lease = delivery->slot->pool->lease_ms;
    delivery->renew_at = asked_at + lease / 5;
    delivery->kill_at = asked_at + lease - lease / 20;
    delivery->slot->watched->deadline_ms = delivery->kill_at;
    delivery->warn_at = delivery->kill_at - MIN(lease / 10, GRACE_MS);
}

static struct api *begin_settling(struct delivery *delivery, const char *path)
{
    struct api *api = &delivery->slot->api;
    api->timeout_ms = REQUEST_TIMEOUT_MS;
    api_begin(api, "POST", delivery->queue->name, path);
    api_add_text(api, "receipt", delivery->receipt);
    return api;
}

static void renew_if_due(struct delivery *delivery)
{
    int64_t now = boot_clock_ms();
    if (now < delivery->renew_at || delivery->withdrawn) return;
    struct slot_pool *pool = delivery->slot->pool;
    struct api *api = begin_settling(delivery, "/extend");
    api_add_duration(api, "lease", pool->lease_ms);
    api->timeout_ms = MIN(MAX(delivery->warn_at - now, RETRY_MS), LONGEST_RENEWAL_MS);
    if (pool_note_contact(pool, api, api_send(api))) {
        note_lease(delivery, now);
        return;
    }
    delivery->withdrawn = api_refused_as(api, "no_such_message") || api->status == 409;
    delivery->renew_at = boot_clock_ms() + MIN(RETRY_MS, pool->lease_ms / 20);
}

static enum ending reason_to_end(const struct delivery *delivery, int64_t started_at, int64_t now)
{
    const struct slot_pool *pool = delivery->slot->pool;
    if (delivery->withdrawn || now >= delivery->warn_at) return LEASE_LOST;
    if (pool->timeout_ms && now - started_at >= pool->timeout_ms) return TIMED_OUT;
    return pool->phase == POOL_ABORTING ? ABORTED : EXITED;
}

static enum ending supervise(struct delivery *delivery, const struct job_process *job)
{
    enum ending ending = EXITED;
    int64_t started_at = boot_clock_ms(), grace_ends_at = INT64_MAX;
    while (!job_wait(job, TICK_MS)) {
        renew_if_due(delivery);
        if (job_wait(job, 0)) break;
        int64_t now = boot_clock_ms();
        if (!ending && (ending = reason_to_end(delivery, started_at, now))) {
            job_signal(job, SIGTERM);
            grace_ends_at =
                now +
                (ending == LEASE_LOST ? MIN(delivery->kill_at - delivery->warn_at, SECOND_MS) : GRACE_MS);
        }
        if (now >= MIN(grace_ends_at, delivery->kill_at)) job_signal(job, SIGKILL);
    }
    return ending;
}

static void add_variable(struct buffer *text, const char *name, struct slice value)
{
    if (value.size > LONGEST_VARIABLE) value.size = 0;
    buffer_printf(text, "%s=%.*s%c", name, SLICE_ARGS(value), '\0');
}

static bool is_set_among(char *const *variables, size_t count, const char *variable)
{
    size_t name_size = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < count; i++)
        if (strncmp(variables[i], variable, name_size) == 0) return true;
    return false;
}

/* The message's variables, which live in `text`, and then the worker's. For the caller to free, or NULL. */
static char **make_environment(const struct delivery *delivery, struct buffer *text)
{
    enum { OWN_COUNT = 5 };
    struct buffer attributes = {0};
    if (delivery->record.attributes) tree_write(&attributes, delivery->record.attributes);
    add_variable(text, "SAKER_QUEUE", slice_of(delivery->queue->name));
    add_variable(text, "SAKER_GROUP", delivery->record.group);
    add_variable(text, "SAKER_ATTRIBUTES", attributes.size ? buffer_slice(&attributes) : SLICE("{}"));
    buffer_printf(text, "SAKER_ID=%" PRId64 "%cSAKER_TRY=%" PRId64 "%c", delivery->id, '\0', delivery->try,
                  '\0');
    size_t inherited = 0;
    while (environ[inherited]) inherited++;
    char **all = text->failed || attributes.failed ? NULL : calloc(OWN_COUNT + inherited + 1, sizeof *all);
    buffer_free(&attributes);
    if (!all) return NULL;
    size_t count = 0;
    for (char *own = text->data; count < OWN_COUNT; own += strlen(own) + 1) all[count++] = own;
    for (char **variable = environ; *variable; variable++)
        if (!is_set_among(all, OWN_COUNT, *variable)) all[count++] = *variable;
    return all;
}

static bool start(struct delivery *delivery, struct job_process *job, struct error *error)
{
    const struct slot_pool *pool = delivery->slot->pool;
    struct buffer variables = {0};
    char **environment = make_environment(delivery, &variables);
    struct job_plan plan = {pool->program,         pool->arguments,  environment,
                            delivery->record.body, pool->job_output, delivery->slot->errors.ends[1]};
    bool started = environment ? job_start(job, &plan, delivery->slot->watched, error)
                               : error_set_errno(error, ENOMEM, "cannot start a job");
    free(environment);
    buffer_free(&variables);
    return started;
}

/* Retries the request until the server answers. A worker that is stopping retries only while the lease
 * lasts. */
static json_t *send_with_retries(struct delivery *delivery, struct slice body)
{
    struct slot_pool *pool = delivery->slot->pool;
    struct api *api = &delivery->slot->api;
    for (;; poll(NULL, 0, RETRY_MS)) {
        json_t *reply = api_send_bytes(api, body);
        if (api->status == 429) return NULL;
        if (pool_note_contact(pool, api, reply) || !api_may_recover(api) || pool->phase == POOL_ABORTING ||
            (pool->phase == POOL_FINISHING && boot_clock_ms() >= delivery->kill_at))
            return reply;
    }
}

static void confirm(struct delivery *delivery)
{
    struct api *api = begin_settling(delivery, "/confirm");
    /* If it is gone, an earlier attempt got through, or somebody removed it. */
    if (!send_with_retries(delivery, SLICE("")) && !api_refused_as(api, "no_such_message"))
        pool_say(delivery->slot->pool, "message %" PRId64 " could not be confirmed, and may run again: %s",
                 delivery->id, api->error.text);
}

static void release(struct delivery *delivery, bool spends_try)
{
    struct api *api = begin_settling(delivery, "/release");
    api_add_duration(api, "delay", 0);
    if (!spends_try) api_add_text(api, "spend_try", SLICE("false"));
    send_with_retries(delivery, SLICE(""));
}

/* Doubles with each try. Up to a quarter more, by id, keeps messages that failed together from returning
 * together. */
static int64_t backoff_ms(const struct delivery *delivery)
{
    int64_t delay = delivery->queue->backoff_ms, longest = MAX(delivery->queue->longest_backoff_ms, delay);
    for (int64_t try = 1; try < delivery->try && delay && delay < longest; try++) delay *= 2;
    return MIN(delay + delay * (int64_t)((uint64_t)delivery->id * 37 % 64) / 256, longest);
}

static void retry_later(struct delivery *delivery, struct slice reason, int64_t delay_ms)
{
    api_add_duration(begin_settling(delivery, "/fail"), "delay", delay_ms);
    send_with_retries(delivery, reason);
}

static void fail_for_good(struct delivery *delivery, const char *words, struct slice reason)
{
    struct slot_pool *pool = delivery->slot->pool;
    struct worked_queue *queue = delivery->queue;
    struct api *api = begin_settling(delivery, "/fail");
    api_add_text(api, "retry", SLICE("false"));
    if (pool->dead_letter_queue) api_add_text(api, "to", slice_of(pool->dead_letter_queue));
    /* If it is gone, an earlier attempt got through, or the server's own limit took it. */
    bool is_dead = send_with_retries(delivery, reason) || api_refused_as(api, "no_such_message");
    if (!is_dead && api->status == 409) {
        pool_say(pool, "message %" PRId64 ": %s, and its lease was lost", delivery->id, words);
        return;
    }
    pool->failed++;
    queue->has_failures = true;
    if (is_dead) {
        int64_t tries = MIN(delivery->try, queue->tries);
        pool_say(pool, "message %" PRId64 ": %s; moved to '%s' after %" PRId64 " tr%s", delivery->id, words,
                 queue->dead_letter_queue, tries, tries == 1 ? "y" : "ies");
        return;
    }
    pool_say(pool, "message %" PRId64 ": %s; it stays in '%s', as it cannot go to '%s': %s", delivery->id,
             words, queue->name, queue->dead_letter_queue, api->error.text);
    if (pool->until_empty) pool_give_up(pool, EXIT_JOBS_FAILED, "stopping, as the queue cannot be emptied");
    retry_later(delivery, reason, MAX(backoff_ms(delivery), MINUTE_MS));
}

/* The reason is a line of the worker's words, and then the end of the job's standard error. */
static void fail(struct delivery *delivery, const struct job_failure *failure)
{
    struct slot_pool *pool = delivery->slot->pool;
    struct buffer reason = {0};
    buffer_add(&reason, slice_of(failure->words));
    relay_take_tail(pool, &delivery->slot->errors, &reason);
    if (delivery->try >= delivery->queue->tries || pool->is_final_status[failure->status]) {
        fail_for_good(delivery, failure->words, buffer_slice(&reason));
    } else {
        int64_t delay = backoff_ms(delivery);
        retry_later(delivery, buffer_slice(&reason), delay);
        pool_say(pool, "message %" PRId64 ": %s on try %" PRId64 " of %" PRId64 "; the next is in %s",
                 delivery->id, failure->words, delivery->try, delivery->queue->tries,
                 human_duration(delay).text);
    }
    buffer_free(&reason);
}

static struct job_failure describe_failure(const struct slot_pool *pool, enum ending ending, int status)
{
    struct job_failure failure;
    if (ending == TIMED_OUT) {
        failure.status = TIMEOUT_STATUS;
        snprintf(failure.words, sizeof failure.words, "timed out after %s",
                 human_duration(pool->timeout_ms).text);
    } else if (WIFSIGNALED(status)) {
        failure.status = SIGNAL_STATUS + WTERMSIG(status);
        snprintf(failure.words, sizeof failure.words, "killed by signal %d", WTERMSIG(status));
    } else {
        failure.status = WEXITSTATUS(status);
        snprintf(failure.words, sizeof failure.words, "exit status %d", failure.status);
    }
    return failure;
}

static bool output_is_broken(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && output.revents & POLLERR;
}

static void settle(struct delivery *delivery, enum ending ending, int status)
{
    struct slot_pool *pool = delivery->slot->pool;
    if (!ending && status == 0) {
        confirm(delivery);
        pool->succeeded++;
        return;
    }
    if (ending == LEASE_LOST || ending == ABORTED || delivery->withdrawn ||
        boot_clock_ms() >= delivery->kill_at) {
        pool_say(pool, "message %" PRId64 ": its job was ended, as %s", delivery->id,
                 ending == ABORTED ? "the worker is stopping" : "its lease was lost");
        if (!delivery->withdrawn) release(delivery, true);
        return;
    }
    if (output_is_broken()) {
        /* As after `| head`. Every job that prints would fail, through no fault of its message. */
        pool_give_up(pool, EXIT_FAILURE, "stopping, as nothing reads the output any more");
        release(delivery, false);
        return;
    }
    struct job_failure failure = describe_failure(pool, ending, status);
    fail(delivery, &failure);
}

/* Retries while the system is short of processes or memory. Any other failure to start would happen for every
 * message, so it stops the worker rather than count against this one. */
static bool start_with_retries(struct delivery *delivery, struct job_process *job)
{
    struct slot_pool *pool = delivery->slot->pool;
    for (bool told = false;; told = true, poll(NULL, 0, TICK_MS)) {
        renew_if_due(delivery);
        if (delivery->withdrawn || boot_clock_ms() >= delivery->warn_at || pool->phase == POOL_ABORTING)
            return false;
        struct error error;
        if (start(delivery, job, &error)) return true;
        if ((error.code != EAGAIN && error.code != ENOMEM && error.code != ETXTBSY) || pool->phase) {
            pool_give_up(pool, EXIT_FAILURE, error.text);
            return false;
        }
        if (!told) pool_say(pool, "%s; trying again", error.text);
    }
}

static void process_delivery(struct delivery *delivery)
{
    struct job_process job;
    /* A dead letter arrives with the tries that it spent in its own queue. */
    if (delivery->try > delivery->queue->tries && !delivery->record.source.size) {
        /* The last try was never settled, perhaps because the job killed its worker. Do not run it again. */
        fail(delivery, &(struct job_failure){.words = "its last try was never settled"});
    } else if (start_with_retries(delivery, &job)) {
        enum ending ending = supervise(delivery, &job);
        settle(delivery, ending, job_finish(&job, ending != EXITED));
    } else {
        release(delivery, false);
    }
    relay_take_tail(delivery->slot->pool, &delivery->slot->errors, NULL);
}

static struct worked_queue *find_queue(const struct slot_pool *pool, struct slice name)
{
    for (size_t i = 0; i < pool->queue_count; i++)
        if (slice_equal(slice_of(pool->queues[i].name), name)) return &pool->queues[i];
    return NULL;
}

static void handle(struct slot *slot, struct slice queue, const struct json_tree *message, int64_t asked_at)
{
    struct delivery delivery = {.slot = slot,
                                .queue = find_queue(slot->pool, queue),
                                .receipt = tree_get_string(message, "receipt"),
                                .id = tree_get_integer(message, "id"),
                                .try = tree_get_integer(message, "deliveries")};
    note_lease(&delivery, asked_at);
    struct buffer decoded = {0};
    if (delivery.queue && record_read(&delivery.record, message, &decoded))
        process_delivery(&delivery);
    else
        pool_give_up(slot->pool, EXIT_FAILURE,
                     decoded.failed ? "out of memory" : "the server sent a malformed message");
    buffer_free(&decoded);
}

/* Towards the end of --until-empty the waits start short, so that no slot holds up the exit for long. */
static int64_t next_wait_ms(const struct slot_pool *pool, int64_t last_ms, bool was_idle)
{
    if (!pool->until_empty) return MIN(LONGEST_WAIT_MS, pool->lease_ms / 10);
    return was_idle ? MIN(2 * last_ms, SHORT_WAIT_MS) : FIRST_WAIT_MS;
}

void *slot_run(void *context)
{
    struct slot *slot = context;
    struct slot_pool *pool = slot->pool;
    struct api *api = &slot->api;
    for (int64_t wait_ms = next_wait_ms(pool, 0, false); pool->phase == POOL_WORKING;) {
        api->timeout_ms = REQUEST_TIMEOUT_MS;
        api_begin(api, "POST", pool->queues[0].name, "/lease");
        for (size_t i = 1; i < pool->queue_count; i++)
            api_add_text(api, "or", slice_of(pool->queues[i].name));
        api_add_number(api, "count", 1);
        api_add_duration(api, "lease", pool->lease_ms);
        api_add_duration(api, "wait", wait_ms);
        int64_t asked_at = boot_clock_ms();
        struct arena memory = {0}; /* The message must outlast the next request. */
        const struct json_tree *reply = api_send_for_tree_in(api, &memory);
        pool_note_contact(pool, api, reply);
        const struct json_tree *message = tree_first(tree_get(reply, "messages"));
        if (reply && !message && wait_ms == FIRST_WAIT_MS) pool_wake_main(pool);
        if (message)
            handle(slot, tree_get_string(reply, "queue"), message, asked_at);
        else if (!reply && !api_may_recover(api))
            pool_give_up(pool, api->exit_status, api->error.text);
        else if (!reply || boot_clock_ms() - asked_at < wait_ms / 4) /* An alias answers at once. */
            poll(NULL, 0, RETRY_MS);
        wait_ms = next_wait_ms(pool, wait_ms, !message);
        arena_free(&memory);
    }
    pool->slots_running--;
    pool_wake_main(pool);
    return NULL;
}
