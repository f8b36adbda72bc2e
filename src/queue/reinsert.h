/* reinsert.h: putting an entry back among a queue's others, under an id that it had before. Like index.h, it
 * applies no rule and reports no change.
 *
 * It never gives a page an id below its first: a checkpoint that has yet to list the page relies on that. */
#ifndef QUEUE_REINSERT_H
#define QUEUE_REINSERT_H

#include "queue/index.h"

/* The entry is ready, and has a location. Prepare by calling index_find, which must not find the id. */
struct entry_ref index_reinsert(struct queue *queue, const struct entry *entry);

#endif
