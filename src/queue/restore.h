/* restore.h: putting a dead letter back in its old place, under its first id and with its count of
 * deliveries. A redrive would put it last, and count from 0 again. */
#ifndef QUEUE_RESTORE_H
#define QUEUE_RESTORE_H

#include "queue/operations.h"

/* For the plan's entry, which is a dead letter of the plan's queue. It may refuse the operation. */
bool prepare_restore(struct op *op, struct plan *plan, struct step *step);
struct entry_ref restore_entry(struct entry_ref dead, struct queue *home);

#endif
