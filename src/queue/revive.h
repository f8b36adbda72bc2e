/* revive.h: a queue's dead and delayed messages: showing the first in line, and making them ready. A dead
 * letter goes back to its old place under its first id, with its deliveries, where a redrive would put it
 * last and begin again. */
#ifndef QUEUE_REVIVE_H
#define QUEUE_REVIVE_H

#include "queue/operations.h"

/* For the plan's entry, which is a dead letter of the plan's queue. It may refuse the operation. */
bool prepare_restore(struct op *op, struct plan *plan, struct step *step);
struct entry_ref restore_entry(struct entry_ref dead, struct queue *home);

#endif
