/* by_first_id.h: finding a message by the id that it was put with, which no move changes. A message that lies
 * dead still belongs to the queue that it came from. */
#ifndef QUEUE_BY_FIRST_ID_H
#define QUEUE_BY_FIRST_ID_H

#include "queue/operations.h"

/* Sets the plan's queue and entry from `op->one.first_id`, or refuses the operation. */
bool find_by_first_id(struct execution *exec, struct plan *plan, struct step *step);

static inline bool plan_found_dead(const struct plan *plan)
{
    return plan->ref.page->queue != plan->queue;
}

#endif
