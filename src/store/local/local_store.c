/* local_store.c: the one actor that owns every queue and the journal's tail.
 *
 * That makes order across queues, moves, fanout and transactions plain sequential code. The actor only
 * applies rules and appends to a buffer; whatever blocks is a task on one of three stages.
 * When the journal fails, or memory runs out in the middle of a change, it acknowledges nothing further and
 * stops. A restart recovers from the disk. */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/random.h"
#include "store/local/state.h"

enum { COMMIT = STORE_MESSAGE_END, DISK_TASK_DONE, WAKE_MORE };
enum timer { TICK_TIMER, SYNC_TIMER, RETRY_TIMER, RESUBMIT_TIMER };

enum {
    READERS = 4,
    RETRY_MS = 1000,
    /* While anything has a deadline, the store looks at the wall clock this often. A step that is not
     * in the journal would count as downtime after a crash. */
    CLOCK_CHECK_MS = 500,
    /* So many batches in a row from one client show that nobody else would be served meanwhile. */
    BATCHES_OF_A_LONE_CLIENT = 16,
};

static void read_clock(struct local_store *local)
{
    int64_t now = local->clock_base + (int64_t)saker_now_ms(local->store.runtime);
    if (now == local->model->now) return;
    local->model->now = now;
    store_clock_compare(local);
}

static saker_status run_task(saker_task *stage_task)
{
    struct disk_task *task = CONTAINER_OF(stage_task, struct disk_task, stage_task);
    struct local_store *local = task->owner;
    task->work(task);
    saker_msg_init(&task->done, DISK_TASK_DONE, NULL);
    saker_send(local->store.runtime, local->self, &task->done);
    return SAKER_OK;
}

/* A commit normally runs on the worker that gathered it, which saves two hand-overs. A long one goes to the
 * stage's own threads, so that a slow disk stalls no socket and the worker can gather the next meanwhile. */
static bool runs_on_worker(const struct local_store *local, const struct disk_task *task)
{
    bool syncs_much = task->syncs && local->options.sync_ms != SYNC_ALWAYS;
    bool is_alone = local->batches_in_a_row >= BATCHES_OF_A_LONE_CLIENT;
    return task->kind == DISK_TASK_COMMIT && task->length <= (is_alone ? COMMIT_LONG : COMMIT_SHORT) &&
           !syncs_much && !local->options.disk->is_remote;
}

/* A stage refuses a task when it is out of threads, or at a limit that an operator has set. The task is then
 * offered again shortly, as it must not run on this actor. */
static void submit_task(struct local_store *local, struct disk_task *task)
{
    saker_stage *stage = local->stages[task->kind];
    bool here = runs_on_worker(local, task);
    task->stage_task = (saker_task){.run = run_task};
    if (task->instant)
        run_task(&task->stage_task);
    else if ((here ? saker_stage_run_after_turn : saker_stage_submit)(stage, &task->stage_task) != SAKER_OK)
        STAILQ_INSERT_TAIL(&local->refused_tasks, task, link);
}

/* The worker polls its sockets before it sends this. A stage's thread could answer too soon for that. */
static void end_first_pause_when_idle(saker_actor *self, struct local_store *local)
{
    struct disk_task *task = STAILQ_FIRST(&local->pauses);
    if (!task) return;
    saker_msg_init(&task->done, DISK_TASK_DONE, NULL);
    saker_send_when_idle(self, &task->done);
}

static void start_task(saker_actor *self, struct local_store *local, struct disk_task *task)
{
    local->tasks_out++;
    task->owner = local;
    if (!task->is_pause) {
        submit_task(local, task);
        return;
    }
    STAILQ_INSERT_TAIL(&local->pauses, task, link);
    if (task == STAILQ_FIRST(&local->pauses)) end_first_pause_when_idle(self, local);
}

static void count_task_done(saker_actor *self, struct local_store *local, const struct disk_task *task)
{
    local->tasks_out--;
    if (!task->is_pause) return;
    STAILQ_REMOVE_HEAD(&local->pauses, link);
    end_first_pause_when_idle(self, local);
}

static void resubmit_tasks(struct local_store *local)
{
    struct disk_task *task = STAILQ_FIRST(&local->refused_tasks);
    STAILQ_INIT(&local->refused_tasks);
    for (struct disk_task *next; task; task = next) {
        next = STAILQ_NEXT(task, link);
        submit_task(local, task);
    }
}

static void on_task_done(struct local_store *local, struct disk_task *task)
{
    if (task->kind == DISK_TASK_READ) {
        STAILQ_CONCAT(&local->runnable, &task->parked);
        STAILQ_CONCAT(&local->runnable, &task->parked_last);
        local->tick_due |= local->model->overdue.size > 0;
    }
    STAILQ_CONCAT(&local->runnable, &local->stalled);
    bool commit = task->kind == DISK_TASK_COMMIT;
    local->exclusive_may_go_on |= !commit;
    journal_task_done(local->journal, task);
    if (commit && !journal_failure(local->journal)) batches_release(local);
}

static void on_timer(struct local_store *local, enum timer timer)
{
    if (timer == TICK_TIMER) local->tick_at = INT64_MAX;
    if (timer == SYNC_TIMER) journal_request_sync(local->journal, false);
    if (timer == RESUBMIT_TIMER) resubmit_tasks(local);
    if (timer != RETRY_TIMER) return;
    journal_retry(local->journal);
    local->tick_due |= local->model->overdue.size > 0;
    STAILQ_CONCAT(&local->runnable, &local->stalled);
}

static void start_timer(saker_actor *self, struct local_store *local, enum timer timer, int64_t delay)
{
    model_check(local->model, saker_timer_start(self, timer, (uint64_t)delay, SAKER_TIMER_ONCE) == SAKER_OK);
}

static void arm_timers(saker_actor *self, struct local_store *local)
{
    struct model *model = local->model;
    int64_t tick = local->tick_stalled ? INT64_MAX : local->tick_due ? model->now : model_next_tick(model);
    int64_t due = local->exclusive ? INT64_MAX : MIN(tick, heap_least(&model->deadlines));
    if (due < local->tick_at) {
        local->tick_at = MIN(MAX(due, model->now), model->now + CLOCK_CHECK_MS);
        start_timer(self, local, TICK_TIMER, local->tick_at + 1 - model->now);
    }
    if (local->options.sync_ms > 0 && !journal_is_synced(local->journal) &&
        !saker_timer_active(self, SYNC_TIMER))
        start_timer(self, local, SYNC_TIMER, local->options.sync_ms);
    if (!STAILQ_EMPTY(&local->refused_tasks) && !saker_timer_active(self, RESUBMIT_TIMER))
        start_timer(self, local, RESUBMIT_TIMER, 1);
    if (journal_wants_retry(local->journal) && !saker_timer_active(self, RETRY_TIMER))
        start_timer(self, local, RETRY_TIMER, RETRY_MS);
}

static void take_rulebook(struct local_store *local, struct rulebook_message *message)
{
    model_set_rulebook(local->model, message->book);
    message->book = NULL;
    local->tick_due = true;
}

static void note_sender(struct local_store *local, saker_ref sender)
{
    local->batches_in_a_row = sender.id == local->last_sender.id ? local->batches_in_a_row + 1 : 1;
    local->last_sender = sender;
}

static void dispatch(saker_actor *self, struct local_store *local, saker_msg *msg)
{
    switch (msg->type) {
    case STORE_BATCH:
        saker_keep(self);
        note_sender(local, CONTAINER_OF(msg, struct batch, msg)->reply_to);
        batch_accept(local, CONTAINER_OF(msg, struct batch, msg));
        break;
    case DISK_TASK_DONE: on_task_done(local, CONTAINER_OF(msg, struct disk_task, done)); break;
    case SAKER_MSG_TIMER: on_timer(local, (enum timer)CONTAINER_OF(msg, saker_timer_event, msg)->key); break;
    case STORE_STOP_WAITING: waits_stop(local, saker_number(msg)); break;
    case STORE_ACCEPT_OFFER: waits_accept_offer(local, saker_number(msg)); break;
    case WAKE_MORE: batches_return_woken(local, WAKES_A_TURN); break;
    case STORE_RULEBOOK: take_rulebook(local, CONTAINER_OF(msg, struct rulebook_message, msg)); break;
    case STORE_CLOSE:
        local->closing = true;
        journal_request_sync(local->journal, true);
        __attribute__((fallthrough));
    case STORE_DRAIN:
        local->draining = true;
        waits_end_all(local);
        break;
    default: break;
    }
}

/* By then every request that had arrived has joined the commit. */
static void commit_when_idle(saker_actor *self, struct local_store *local)
{
    local->commit_due = true;
    saker_msg_init(&local->commit_msg, COMMIT, NULL);
    saker_send_when_idle(self, &local->commit_msg);
}

/* Returns whether one is due. */
static bool schedule_commit(saker_actor *self, struct local_store *local)
{
    if (!local->commit_due && journal_wants_commit(local->journal)) commit_when_idle(self, local);
    return local->commit_due;
}

static void wake_more_when_idle(saker_actor *self, struct local_store *local)
{
    local->wake_due = true;
    saker_msg_init(&local->wake_msg, WAKE_MORE, NULL);
    saker_send_when_idle(self, &local->wake_msg);
}

/* The actor outlasts all that is on its way to it, so that the store can be destroyed once it has stopped. */
static saker_status end(struct local_store *local)
{
    if (!local->ended) batches_abandon(local);
    for (; !STAILQ_EMPTY(&local->refused_tasks); local->tasks_out--)
        STAILQ_REMOVE_HEAD(&local->refused_tasks, link);
    local->ended = true;
    local->store.ready = false;
    return local->tasks_out || local->commit_due || local->wake_due ? SAKER_OK : SAKER_STOP;
}

static bool is_from_outside(const saker_msg *msg)
{
    return msg->type >= STORE_BATCH && msg->type < STORE_MESSAGE_END;
}

static void handle(saker_actor *self, struct local_store *local, saker_msg *msg)
{
    bool is_task_done = msg->type == DISK_TASK_DONE;
    if (!local->exclusive) read_clock(local);
    journal_note_loss(local->journal);
    local->wakes_left = WAKES_A_TURN;
    if (local->exclusive && is_from_outside(msg))
        local->has_stashed = model_check(local->model, saker_stash(self) == SAKER_OK);
    else
        dispatch(self, local, msg);
    batches_run(local);
    if (is_task_done) journal_release_read(local->journal);
    if (!STAILQ_EMPTY(&local->woken) && !local->wake_due) wake_more_when_idle(self, local);
    if (local->has_stashed && !local->exclusive) {
        local->has_stashed = false;
        saker_unstash_all(self);
    }
}

static saker_status receive(saker_actor *self, void *state, saker_msg *msg)
{
    struct local_store *local = state;
    bool commit_now = msg->type == COMMIT, is_batch = msg->type == STORE_BATCH;
    local->commit_due &= !commit_now;
    local->wake_due &= msg->type != WAKE_MORE;
    if (msg->type == DISK_TASK_DONE) count_task_done(self, local, CONTAINER_OF(msg, struct disk_task, done));
    if (local->ended) return end(local); /* Releasing a batch sends it back unserved. */
    /* The message that starts a commit brings nothing to run. */
    if (!commit_now || local->tick_due) handle(self, local, msg);
    commit_now = commit_now || journal_has_long_commit(local->journal);
    /* If a commit is due, what follows can be done then, once for all of its batches. */
    if (is_batch && !commit_now && !journal_needs_attention(local->journal) && schedule_commit(self, local))
        return SAKER_OK;

    struct disk_task *task =
        commit_now && !journal_failure(local->journal) ? journal_commit(local->journal) : NULL;
    if (task) start_task(self, local, task);
    while (!journal_failure(local->journal) && (task = journal_next_task(local->journal)))
        start_task(self, local, task);
    arm_timers(self, local);
    if (journal_failure(local->journal)) {
        /* A remote disk has logged its own trouble, and the node goes on without this store. */
        if (!local->options.disk->is_remote || local->model->failed)
            log_error("stopping, so as to acknowledge nothing that may not be stored: %s",
                      journal_failure(local->journal));
        local->store.failed = true;
        return end(local);
    }
    if (local->store.largest_body != local->model->largest_body)
        local->store.largest_body = local->model->largest_body;
    if (local->closing && journal_is_synced(local->journal)) return end(local);
    if (local->closing) journal_request_sync(local->journal, false);
    schedule_commit(self, local);
    return SAKER_OK;
}

/* The first message gets the housekeeping and the timers going. */
static saker_status start(saker_actor *self, void *state)
{
    struct local_store *local = state;
    local->self = saker_self(self);
    commit_when_idle(self, local);
    return SAKER_OK;
}

static void stop(saker_actor *self, void *state)
{
    (void)self;
    end(state);
}

static void destroy(struct store *store)
{
    struct local_store *local = CONTAINER_OF(store, struct local_store, store);
    journal_destroy(local->journal);
    if (local->own_disk) local->own_disk->destroy(local->own_disk);
    free(local);
}

static bool open_disk(struct local_store *local, struct error *error)
{
    struct local_store_options *options = &local->options;
    if (!options->seed && !random_fill(&options->seed, sizeof options->seed, error)) return false;
    if (!options->disk)
        options->disk = local->own_disk = folder_disk_open(options->folder, FOLDER_OWN, error);
    return options->disk != NULL;
}

/* The workers allocate from heaps of their own, and would never reuse what recovery has freed. Partitions
 * take turns: under another allocator, the first call sets up glibc's, which is not safe from two threads. */
static void return_free_memory(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    malloc_trim(0);
    pthread_mutex_unlock(&lock);
}

static bool open_journal(struct local_store *local, struct rulebook *book, struct error *error)
{
    if (!open_disk(local, error)) {
        rulebook_free(book);
        return false;
    }
    const struct local_store_options *options = &local->options;
    struct journal_options journal = {.segment_size = options->segment_size,
                                      .memory = options->memory,
                                      .sync_always = options->sync_ms == SYNC_ALWAYS,
                                      .wall_now = store_wall_clock(local),
                                      .fresh_seed = options->seed};
    uint64_t opened_at = saker_now_ms(local->store.runtime);
    if (!(local->journal = journal_open(options->disk, &journal, book, error))) return false;
    return_free_memory();
    local->model = journal_model(local->journal);
    local->marks = journal_marks(local->journal);
    local->store.tag = model_tag(local->model);
    store_clock_start(local, journal.wall_now, (int64_t)opened_at);
    store_ids_start(local, journal.wall_now);
    local->store.largest_body = local->model->largest_body;
    return true;
}

static bool start_actor(struct local_store *local, struct error *error)
{
    static const saker_behavior behavior = {.receive = receive, .start = start, .stop = stop};
    unsigned stores = MAX(local->options.stores, 1);
    /* Commits to a remote disk never overlap. Spare threads would only take turns, each woken cold. */
    unsigned commits = local->options.disk->is_remote ? 1 : COMMITS_IN_FLIGHT_MAX;
    const saker_stage_options stages[] = {
        [DISK_TASK_COMMIT] = {.name = "commit", .limits.concurrency = stores * commits, .blocking = true},
        [DISK_TASK_READ] = {.name = "read", .limits.concurrency = READERS, .blocking = true},
        [DISK_TASK_HOUSEKEEPING] = {.name = "housekeeping", .limits.concurrency = stores, .blocking = true},
    };
    saker_status status = SAKER_OK;
    for (size_t i = 0; i < COUNT_OF(stages) && status == SAKER_OK; i++) {
        status = saker_stage_create(local->store.runtime, &stages[i], &local->stages[i]);
        if (status == SAKER_EEXIST) status = SAKER_OK;
        local->stages[i] = saker_stage_find(local->store.runtime, stages[i].name);
    }
    local->store.ready = true;
    saker_spawn_options options = {.state = local, .name = local->options.stores ? NULL : "store"};
    if (status == SAKER_OK)
        status = saker_spawn(local->store.runtime, &behavior, &options, &local->store.actor);
    return status == SAKER_OK || error_set(error, "cannot start the store: %s", saker_strerror(status));
}

struct store *local_store_open(saker_runtime *runtime, const struct local_store_options *options,
                               struct rulebook *book, struct error *error)
{
    struct local_store *local = calloc(1, sizeof *local);
    if (!local) {
        rulebook_free(book);
        error_set(error, "out of memory");
        return NULL;
    }
    local->store.runtime = runtime;
    local->store.destroy = destroy;
    local->options = *options;
    local->tick_at = INT64_MAX;
    STAILQ_INIT(&local->refused_tasks);
    STAILQ_INIT(&local->pauses);
    STAILQ_INIT(&local->runnable);
    STAILQ_INIT(&local->stalled);
    STAILQ_INIT(&local->awaiting_commit);
    STAILQ_INIT(&local->woken);
    if (open_journal(local, book, error) && start_actor(local, error)) return &local->store;
    destroy(&local->store);
    return NULL;
}
