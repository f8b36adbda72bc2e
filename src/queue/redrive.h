/* redrive.h: sending dead letters back. The rules are the same whether a request waits for the end
 * (redrive.c) or leaves the work to a task (redrive_tasks.h). */
#ifndef QUEUE_REDRIVE_H
#define QUEUE_REDRIVE_H

#include "queue/operations.h"

/* Why a message did not move. The numbers are stored. */
enum redrive_fault {
    REDRIVE_NO_FAULT,
    /* The message is passed over, and the rest still go. */
    REDRIVE_NO_SOURCE,
    REDRIVE_OUT_OF_SCOPE,
    REDRIVE_TOO_LARGE,
    REDRIVE_TO_ALIAS,
    REDRIVE_NO_MESSAGE,
    REDRIVE_NOT_READY,
    /* Nothing more can go. */
    REDRIVE_NO_TARGET,
    /* Nothing more can go for now: going on past the message would put it out of order. A task waits. */
    REDRIVE_TARGET_FULL,
    REDRIVE_DISK_FULL,
    REDRIVE_BARRED,
    REDRIVE_UNAVAILABLE,
    REDRIVE_FAULTS
};

static inline bool redrive_fault_is_passing(enum redrive_fault fault)
{
    return fault >= REDRIVE_TARGET_FULL;
}

enum op_status redrive_fault_status(enum redrive_fault fault);
const char *redrive_fault_cause(enum redrive_fault fault);
/* The cause of REDRIVE_OUT_OF_SCOPE. It names the queue with that key, if there is one. */
void redrive_explain_scope(struct model *model, uint64_t forbidden_queue, struct error *cause);

/* One pass over a queue's ready messages. It takes only those that were there when it began, so a message
 * that fails again at once cannot keep it going. */
struct redrive_pass {
    struct queue *queue;
    struct queue *target; /* NULL sends each message to its source. */
    uint64_t source;      /* Only messages from the queue with this key, unless it is 0. */
    struct slice scope;   /* As in struct op. */
    const int64_t *ids;   /* Only these, unless there are none. */
    size_t id_count;
    int64_t cursor, end_id;
    enum redrive_fault skipped; /* Why the first message that was passed over had to stay. */
    uint64_t forbidden_queue;   /* If that is REDRIVE_OUT_OF_SCOPE, the key of the queue in question. */
    enum redrive_fault stopped; /* Why the last search ended early. */
};

/* Checks the arguments of an OP_REDRIVE or OP_START_REDRIVE, and sets all but the pass's bounds. False if the
 * operation has been refused, or its queue does not exist. */
bool redrive_begin(struct model *model, struct op *op, struct redrive_pass *pass);
/* Sets the plan's entry and target for the next message that can go, and reserves room for the move and for
 * `more_bytes`. False at the end of the pass, at an obstacle, or with `stopped` set. */
bool redrive_find_next(struct redrive_pass *pass, struct plan *plan, size_t more_bytes, struct step *step);
/* Moves that message, and returns the cursor to go on from. */
int64_t redrive_move(const struct plan *plan);

#endif
