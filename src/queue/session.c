/* session.c: the open reads of each connection, oldest first.
 *
 * A read that has ended behind the connection's back (timed out, flushed, its queue deleted) keeps its place,
 * so that the close meant for it cannot confirm the next one. Timed reads are settled by id instead, through
 * a hash index, and do not keep their order. */
#include "queue/session.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/slot_table.h"
#include "queue/dead_letters.h"
#include "queue/operations.h"

enum { READS_AT_ONCE = 5000, WORK_TO_RETURN = 4 };

/* One session's reads on one queue. */
struct open_reads {
    UT_hash_handle hh;
    struct reads_key {
        struct session *session;
        uint64_t queue;
    } key;
    struct deque pairs; /* Pairs: an id, then its delivery. */
    /* The places of the first `indexed` reads. Only a search adds to it, so reads that are settled in order
     * do not pay for it. */
    struct slot_table index;
    uint32_t indexed;
    LIST_ENTRY(open_reads) link;
};

struct session {
    LIST_HEAD(, open_reads) queues;
    /* The only one that may be empty: most sessions use one queue over and over. */
    struct open_reads *recent;
    LIST_ENTRY(session) link;
    bool is_ending;
};

static size_t read_count(const struct open_reads *reads)
{
    return reads ? reads->pairs.size / 2 : 0;
}

static void free_reads(struct model *model, struct open_reads *reads)
{
    HASH_DELETE(hh, model->open_reads, reads);
    LIST_REMOVE(reads, link);
    deque_free(&reads->pairs);
    slot_table_free(&reads->index);
    free(reads);
}

/* For when reads have changed places. The next search builds it again. */
static void discard_index(struct open_reads *reads)
{
    if (reads->indexed) slot_table_free(&reads->index);
    reads->indexed = 0;
}

static void remove_oldest(struct open_reads *reads, size_t count)
{
    discard_index(reads);
    deque_remove(&reads->pairs, 0, 2 * count);
}

static void make_recent(struct model *model, struct session *session, struct open_reads *reads)
{
    if (session->recent && read_count(session->recent) == 0) free_reads(model, session->recent);
    session->recent = reads;
}

static struct open_reads *find_reads(struct model *model, struct session *session, uint64_t queue_key)
{
    if (!session) return NULL;
    if (session->recent && session->recent->key.queue == queue_key) return session->recent;
    struct reads_key key = {session, queue_key};
    struct open_reads *reads;
    HASH_FIND(hh, model->open_reads, &key, sizeof key, reads);
    if (reads) make_recent(model, session, reads);
    return reads;
}

struct entry_ref find_open_entry(struct queue *queue, int64_t id, uint32_t delivery)
{
    /* A page with an open entry is never cold. */
    size_t at = index_page_at(queue, id);
    if (at == queue->pages.size || queue_page(queue, at)->counts.count[ENTRY_OPEN] == 0) return NO_ENTRY;
    struct entry_ref ref = index_find(queue, id, NULL);
    return ref.entry && ref.entry->state == ENTRY_OPEN && ref.entry->deliveries == delivery ? ref : NO_ENTRY;
}

/* Finds nothing if that read has ended, or the queue is gone. */
static struct entry_ref find_read(struct queue *queue, const struct open_reads *reads, size_t index)
{
    if (!queue) return NO_ENTRY;
    struct entry_ref ref = find_open_entry(queue, deque_at(&reads->pairs, 2 * index)->number,
                                           (uint32_t)deque_at(&reads->pairs, 2 * index + 1)->number);
    return ref.entry && ref.entry->until != UNTIL_OFFER_ENDS ? ref : NO_ENTRY;
}

static NOINLINE void prune(struct open_reads *reads, struct queue *queue)
{
    size_t kept = 0;
    for (size_t i = 0; i < read_count(reads); i++)
        if (find_read(queue, reads, i).entry)
            memmove(deque_at(&reads->pairs, 2 * kept++), deque_at(&reads->pairs, 2 * i),
                    2 * sizeof(union item));
    if (kept < read_count(reads)) discard_index(reads);
    deque_remove(&reads->pairs, 2 * kept, 2 * (read_count(reads) - kept));
}

int64_t prune_and_count_reads(struct session *session, struct queue *queue, int64_t limit)
{
    struct open_reads *reads = find_reads(queue->model, session, queue->key);
    if (reads && (int64_t)read_count(reads) >= limit) prune(reads, queue);
    return (int64_t)read_count(reads);
}

/* Timed reads need not keep their places, so those that have ended are pruned once they must be over half of
 * the session's reads. */
int64_t timed_reads_left(struct session *session, struct queue *queue)
{
    int64_t limit = MIN(2 * queue->counts.count[ENTRY_OPEN] + 1, TIMED_READS_MAX);
    return TIMED_READS_MAX - prune_and_count_reads(session, queue, limit);
}

static struct slice pair_bytes(const union item *pair)
{
    return (struct slice){(const char *)pair, 2 * sizeof *pair};
}

static uint32_t hash_pair(const struct model *model, const union item *pair)
{
    return (uint32_t)hash_bytes(pair_bytes(pair), model->seed);
}

static void index_read(const struct model *model, struct open_reads *reads, size_t at)
{
    slot_table_add(&reads->index, (uint32_t)at, hash_pair(model, deque_at(&reads->pairs, 2 * at)));
}

/* NO_SLOT if it is not among them. Otherwise all the reads are now indexed. */
static uint32_t search_reads(struct model *model, struct open_reads *reads, const struct entry *entry)
{
    for (; reads->indexed < read_count(reads); reads->indexed++) {
        if (reads->indexed == reads->index.size && !model_check(model, slot_table_grow(&reads->index)))
            return NO_SLOT;
        index_read(model, reads, reads->indexed);
    }
    const union item wanted[] = {{.number = entry->id}, {.number = entry->deliveries}};
    uint32_t at = slot_table_first(&reads->index, hash_pair(model, wanted));
    while (at != NO_SLOT &&
           !slice_equal(pair_bytes(deque_at(&reads->pairs, 2 * (size_t)at)), pair_bytes(wanted)))
        at = reads->index.cells[at].next;
    return at;
}

bool session_has_read(struct session *session, struct entry_ref ref)
{
    const struct queue *queue = ref.page->queue;
    struct open_reads *reads = find_reads(queue->model, session, queue->key);
    return reads && ref.entry->state == ENTRY_OPEN && ref.entry->until != UNTIL_OFFER_ENDS &&
           search_reads(queue->model, reads, ref.entry) != NO_SLOT;
}

/* The last read takes its place, so that no other moves. */
void session_drop_read(struct session *session, struct entry_ref ref)
{
    struct model *model = ref.page->queue->model;
    struct open_reads *reads = find_reads(model, session, ref.page->queue->key);
    size_t at = search_reads(model, reads, ref.entry), last = --reads->indexed;
    slot_table_remove(&reads->index, (uint32_t)at);
    if (at != last) {
        slot_table_remove(&reads->index, (uint32_t)last);
        memcpy(deque_at(&reads->pairs, 2 * at), deque_at(&reads->pairs, 2 * last), 2 * sizeof(union item));
        index_read(model, reads, at);
    }
    deque_remove(&reads->pairs, 2 * last, 2);
}

static struct open_reads *add_reads(struct model *model, struct session **session, uint64_t queue_key)
{
    if (!*session) {
        if (!(*session = calloc(1, sizeof **session))) return NULL;
        LIST_INSERT_HEAD(&model->sessions, *session, link);
    }
    struct open_reads *reads = calloc(1, sizeof *reads);
    if (!reads) return NULL;
    reads->key = (struct reads_key){*session, queue_key};
    HASH_ADD(hh, model->open_reads, key, sizeof reads->key, reads);
    if (!table_added(reads)) {
        free(reads);
        return NULL;
    }
    LIST_INSERT_HEAD(&(*session)->queues, reads, link);
    make_recent(model, *session, reads);
    return reads;
}

void session_add_read(struct execution *exec, struct queue *queue, const struct entry *entry)
{
    struct model *model = queue->model;
    struct open_reads *reads = find_reads(model, *exec->session, queue->key);
    if (!reads) reads = add_reads(model, exec->session, queue->key);
    model_check(model, reads && deque_push(&reads->pairs, (union item){.number = entry->id}) &&
                           deque_push(&reads->pairs, (union item){.number = entry->deliveries}));
}

/* Prepares to give back the oldest of plan.reads. */
static void prepare_return(struct plan *plan, struct step *step)
{
    plan->ref = find_read(plan->queue, plan->reads, 0);
    plan->target = plan->ref.entry ? prepare_death_if_exhausted(plan->ref, step) : NULL;
}

bool prepare_close_or_abort(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct queue *queue = plan->queue = queue_find(plan->model, op->queue);
    plan->reads =
        find_reads(plan->model, *exec->session, queue ? queue->key : queue_key(plan->model, op->queue));
    bool has_enough = (int64_t)read_count(plan->reads) >= MAX(op->count, 1) - exec->cursor;
    exec->independent = !has_enough || (queue && !queue->settings->journal);
    if (!has_enough)
        op_refuse(op, queue_name_valid(op->queue) ? OP_NO_LEASE : OP_BAD_NAME, NULL);
    else if (op->kind == OP_ABORT)
        prepare_return(plan, step);
    return has_enough;
}

enum next_step apply_close(struct execution *exec, const struct plan *plan)
{
    size_t count = MAX(exec->op->count, 1);
    for (size_t i = 0; i < count && !plan->model->failed; i++) {
        struct entry_ref ref = find_read(plan->queue, plan->reads, i);
        if (ref.entry) confirm_entry(plan->queue, ref);
    }
    remove_oldest(plan->reads, count);
    return FINISHED;
}

static void return_oldest(const struct plan *plan, enum setback setback)
{
    if (plan->ref.entry) return_entry(plan->ref, plan->target, setback, OP_FROM_SETTINGS);
    remove_oldest(plan->reads, 1);
}

enum next_step apply_abort(struct execution *exec, const struct plan *plan)
{
    return_oldest(plan, SETBACK_RELEASE);
    return ++exec->cursor < exec->op->count ? GOES_ON : FINISHED;
}

static void session_free(struct model *model, struct session *session)
{
    for (struct open_reads *reads = LIST_FIRST(&session->queues), *next; reads; reads = next) {
        next = LIST_NEXT(reads, link);
        free_reads(model, reads);
    }
    LIST_REMOVE(session, link);
    free(session);
}

void sessions_free(struct model *model)
{
    for (struct session *session = LIST_FIRST(&model->sessions), *next; session; session = next) {
        next = LIST_NEXT(session, link);
        session_free(model, session);
    }
}

/* The first of the session's queues on which it has reads. It frees those that it passes. */
static struct open_reads *next_reads(struct model *model, struct session *session)
{
    struct open_reads *reads = LIST_FIRST(&session->queues);
    session->recent = NULL;
    for (struct open_reads *next; reads && read_count(reads) == 0; reads = next) {
        next = LIST_NEXT(reads, link);
        free_reads(model, reads);
    }
    return reads;
}

bool session_end_is_long(const struct session *session)
{
    if (!session) return false;
    size_t count = 0;
    for (const struct open_reads *reads = LIST_FIRST(&session->queues); reads && count <= READS_AT_ONCE;
         reads = LIST_NEXT(reads, link))
        count += read_count(reads);
    /* One that has begun to end outside a transaction goes on so, however few reads are left. */
    return count > READS_AT_ONCE || session->is_ending;
}

bool prepare_end_session(struct execution *exec, struct plan *plan, struct step *step)
{
    exec->independent = true;
    if (!*exec->session) return false;
    (*exec->session)->is_ending = true;
    if (!(plan->reads = next_reads(plan->model, *exec->session))) return true;
    plan->queue = queue_find_by_key(plan->model, plan->reads->key.queue);
    if (plan->queue && step_pause_if_due(step, plan->queue)) return false;
    step->work += WORK_TO_RETURN;
    prepare_return(plan, step);
    plan->stores = true;
    if (plan->ref.entry && !plan->target && !step_is_stopped(step))
        step_reserve_side_effect(step, plan->queue, ENTRY_OVERHEAD);
    /* The end of a session cannot be refused. A return that cannot be stored is made as a crash would. */
    if (step->obstacle >= OBSTACLE_UNREADABLE) {
        step_forget_obstacle(step);
        plan->stores = false;
    }
    return true;
}

enum next_step apply_end_session(struct execution *exec, const struct plan *plan)
{
    if (!plan->reads) {
        session_free(plan->model, *exec->session);
        *exec->session = NULL;
        return FINISHED;
    }
    if (plan->stores) {
        return_oldest(plan, SETBACK_DISCONNECT);
        return GOES_ON;
    }
    index_update(plan->ref, ENTRY_READY, 0, plan->ref.entry->deliveries);
    remove_oldest(plan->reads, 1);
    plan->queue->counters.releases++;
    queue_notify(plan->queue);
    schedule_sweep(plan->queue);
    return GOES_ON;
}
