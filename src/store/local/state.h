/* state.h: the local store's actor state. Only that actor touches it, so there are no locks. */
#ifndef STORE_LOCAL_STATE_H
#define STORE_LOCAL_STATE_H

#include "journal/journal.h"
#include "queue/step.h"
#include "queue/waiters.h"
#include "store/local/local_store.h"

STAILQ_HEAD(batch_list, batch);
LIST_HEAD(batch_set, batch);

enum { WAITING_BUCKETS = 1 << 12, WAKES_A_TURN = 256 };

struct local_store {
    struct store store;
    struct local_store_options options;
    saker_ref self;
    struct disk *own_disk;
    struct journal *journal;
    struct model *model;
    const struct journal_marks *marks;
    saker_stage *stages[DISK_TASK_HOUSEKEEPING + 1];
    int64_t clock_base;       /* The model's time, less the runtime's. */
    int64_t clock_trusted_at; /* See clock.c. INT64_MAX once it is. */

    /* Unless it is in `waiting`, a batch is in `active`, and also in one of these lists or parked on a read.
     */
    struct batch_set active;
    struct batch_list runnable;
    struct batch_list stalled;         /* For room in the journal. */
    struct batch_list awaiting_commit; /* Run, and waiting to be durable. */
    struct batch_list woken;           /* Finished after a wait, and waiting their turn to go back. */
    unsigned wakes_left;               /* That may go back in this turn. */

    /* The batch that has the store to itself, and is in none of those lists: see batches.c. */
    struct batch *exclusive;
    bool exclusive_may_go_on; /* What it waited for may have happened. */
    bool has_stashed;         /* Messages that would have disturbed it. */
    struct transaction {
        bool is_open, is_chain;
        uint32_t end;       /* Of its operations, in the batch. */
        size_t arena_limit; /* Operations that return messages are refused past this. */
    } transaction;

    saker_msg commit_msg, wake_msg;
    bool commit_due, wake_due; /* That message is on its way. */
    bool tick_due;
    bool tick_stalled; /* For room, which only a task or a retry can bring: no timer is set for it. */
    bool draining, closing;
    bool ended; /* It serves no more, and stops once its tasks are back. */
    unsigned tasks_out;
    STAILQ_HEAD(, disk_task) refused_tasks; /* By their stages. They count as out. */
    /* They end one at a time, so a short request waits for one turn of long work, however many there are. */
    STAILQ_HEAD(, disk_task) pauses;
    int64_t tick_at;
    int64_t next_limit_log; /* Refusals at a server-wide limit are logged now and then. */
    saker_ref last_sender;
    uint64_t batches_in_a_row; /* From that one. */

    /* For a message; by batch_id. The chains borrow the link of `active`, so an entry costs no memory. */
    struct batch_set waiting[WAITING_BUCKETS];
};

/* An operation that cannot finish at once is kept as a waiter in its batch's arena, at `batch->pending`. */
static inline struct batch *batch_of(const struct waiter *waiter)
{
    return CONTAINER_OF(waiter->exec.arena, struct batch, arena);
}

/* What became of a batch's next operation. */
enum progress {
    BATCH_GOES_ON,
    BATCH_PARKED,
    BATCH_GOES_BACK, /* To its sender, with that operation not run. */
};

/* batches.c */
void batch_accept(struct local_store *local, struct batch *batch);
void batch_run(struct local_store *local, struct batch *batch);
/* Tries one of the batch's operations with a new step. */
enum outcome batch_try(struct local_store *local, struct execution *exec, struct step *step);
/* Moves `done` past operations that have their results. */
void batch_finish_ops(struct local_store *local, struct batch *batch, uint32_t count, bool independent);
/* Lets time take effect, then runs all that can run. */
void batches_run(struct local_store *local);
/* Returns those whose changes have become durable. */
void batches_release(struct local_store *local);
/* Returns up to `most` of the `woken`. */
void batches_return_woken(struct local_store *local, size_t most);
void batches_abandon(struct local_store *local);

/* clock.c */
int64_t store_wall_clock(const struct local_store *local);
/* Takes the two clocks' readings from just before the journal was opened. */
void store_clock_start(struct local_store *local, int64_t wall_time, int64_t runtime_time);
/* Compares the model's time with the wall clock, and has the journal record a step. */
void store_clock_compare(struct local_store *local);

/* ids.c */
void store_ids_start(struct local_store *local, int64_t wall_time);

/* waits.c */
/* False if the operation has been refused instead. */
bool wait_begin(struct local_store *local, struct waiter *waiter);
void wait_end(struct local_store *local, struct waiter *waiter, bool served);
/* Sets aside the messages that the waiter would get, and tells its sender their size. */
void wait_make_offer(struct local_store *local, struct waiter *waiter);
/* Only sets them aside, for a waiter that has left the line and must now read them. */
void wait_keep_messages(struct local_store *local, struct waiter *waiter);
/* Makes ready again whatever is set aside for it. */
void wait_withdraw_offer(struct local_store *local, struct waiter *waiter);
void waits_serve_woken(struct local_store *local);
void waits_stop(struct local_store *local, int64_t batch_id);
void waits_accept_offer(struct local_store *local, int64_t batch_id);
void waits_end_all(struct local_store *local);

/* Call it after each request, so that nobody who comes later can overtake a waiter. */
static ALWAYS_INLINE void serve_waiters_and_settle(struct local_store *local)
{
    if (!STAILQ_EMPTY(&local->model->notified)) waits_serve_woken(local);
    model_settle(local->model);
}

#endif
