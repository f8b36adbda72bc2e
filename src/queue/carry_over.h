/* carry_over.h: adds to the model, as it was, what a store of an earlier layout held. No limit applies, and
 * doing it twice does no harm. Failure sets model.failed. */
#ifndef QUEUE_CARRY_OVER_H
#define QUEUE_CARRY_OVER_H

#include "queue/step.h"

/* The caller has set its other stored fields. Each message to come will add one to `position`. */
void carry_over_queue(struct queue *queue, const struct buffer *configuration);
/* A queue's messages must come in order of id. What the entry knows of its payload is filled in here. */
void carry_over_message(struct queue *queue, struct entry entry, struct draft draft);
/* The key is `per_group` or not as it was when put, whatever the queue's settings are now. */
void carry_over_key(struct queue *queue, const struct draft_options *options, bool per_group, int64_t id,
                    int64_t expires_at);
/* These three finish a move, which is to be made only if it has not been yet. The entry's id must be above
 * all others, and is negated at the head. */
struct queue *carry_over_target(struct model *model, struct slice name, bool kept);
bool carry_over_has_moved(struct queue *target, int64_t id, struct step *step);
void carry_over_move(struct queue *target, struct entry entry, struct draft draft, enum list_end end);

#endif
