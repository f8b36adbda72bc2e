/* restore.h: puts back, as it was, what another store held. No limit applies, and doing it twice does no
 * harm. Failure sets model.failed. */
#ifndef QUEUE_RESTORE_H
#define QUEUE_RESTORE_H

#include "queue/step.h"

/* The caller has set its other stored fields. Each message to come will add one to `position`. */
void restore_queue(struct queue *queue, const struct buffer *configuration);
/* A queue's messages must come in order of id. What the entry knows of its payload is filled in here. */
void restore_message(struct queue *queue, struct entry entry, struct draft draft);
/* The key is `per_group` or not as it was when put, whatever the queue's settings are now. */
void restore_key(struct queue *queue, const struct draft_options *options, bool per_group, int64_t id,
                 int64_t expires_at);
/* These three finish a move, which is to be made only if it has not been yet. The entry's id must be above
 * all others, and is negated at the head. */
struct queue *restore_target(struct model *model, struct slice name, bool kept);
bool restore_has_moved(struct queue *target, int64_t id, struct step *step);
void restore_move(struct queue *target, struct entry entry, struct draft draft, enum list_end end);

#endif
