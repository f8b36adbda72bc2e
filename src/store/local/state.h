/* state.h: the local store's actor state. Only that actor touches it, so there are no locks. */
#ifndef STORE_LOCAL_STATE_H
#define STORE_LOCAL_STATE_H

#include "journal/journal.h"
#include "store/local/local_store.h"

STAILQ_HEAD(batch_list, batch);
LIST_HEAD(batch_set, batch);

enum { WAITING_BUCKETS = 1 << 12 };

struct local_store {
    struct store store;
    struct local_store_options options;
    saker_ref self;
    struct disk *own_disk;
    struct journal *journal;
    struct model *model;
    const struct journal_marks *marks;
    saker_stage *stages[JOB_HOUSEKEEPING + 1];
    int64_t clock_base; /* The model's time, less the runtime's. */

    /* Unless it is in `waiting`, a batch is in `held`, and also in one of these lists or parked on a read. */
    struct batch_set held;
    struct batch_list runnable;
    struct batch_list stalled;  /* For room in the journal. */
    struct batch_list settling; /* Run, and waiting to be durable. */

    saker_msg commit_msg;
    bool commit_due; /* That message is on its way. */
    bool tick_due;
    bool tick_stalled; /* For room, which only a job or a retry can bring: no timer is set for it. */
    bool draining, closing;
    bool ended; /* It serves no more, and stops once its jobs are back. */
    unsigned jobs_out;
    int64_t tick_at;
    unsigned commits_off_worker; /* Still to go, since one was slow. */
    uint64_t commit_ns;

    /* For a message; by batch_id. The chains borrow the link of `held`, so an entry costs no memory. */
    struct batch_set waiting[WAITING_BUCKETS];
};

/* batches.c */
void batch_accept(struct local_store *local, struct batch *batch);
/* Lets time take effect, then runs all that can run. */
void batches_run(struct local_store *local);
/* Returns those whose changes have become durable. */
void batches_release(struct local_store *local);
void batches_stop_waiting(struct local_store *local, int64_t id);
void batches_accept_offer(struct local_store *local, int64_t id);
void batches_end_waits(struct local_store *local);
void batches_abandon(struct local_store *local);

#endif
