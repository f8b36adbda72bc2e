/* dead_letters.h: moving a message that has failed for good, or has expired, to the queue that a setting
 * names, and finding it there again.
 *
 * The target is created if it is missing, and takes the message even if it is full: the message takes no more
 * disk there, and has nowhere else to go. Only an alias, the limit on queues or a full disk keeps it out. */
#ifndef QUEUE_DEAD_LETTERS_H
#define QUEUE_DEAD_LETTERS_H

#include "queue/index.h"

/* The queue of that name, ready to take the entry. Otherwise NULL, with an obstacle or else a refusal in
 * `verdict`, which may be NULL. The move is FOR_OPTIONAL, but FOR_GROWTH if the entry is in the way of a
 * delivery: on a full disk, moving such entries and then taking them may be the only way to free any room. */
struct queue *prepare_divert(struct entry_ref ref, struct slice target_name, enum purpose purpose,
                             struct op *verdict, struct step *step);
/* Moves it there, noting where it came from. */
void divert_entry(struct entry_ref ref, struct queue *target, bool restart_age);
/* Delays one that cannot move now, so that no delivery gets it. That is not stored, as the disk may be full.
 * If the disk is full and many have been delayed already, it leaves the entry and sets `step->is_held_up`. */
void postpone_divert(struct entry_ref ref, struct step *step);

/* As prepare_divert, for the queue's dead-letter queue unless another is named. */
struct queue *prepare_death(struct entry_ref ref, struct slice named, struct op *verdict, struct step *step);
/* As prepare_death if it has had all the deliveries that its queue allows, and otherwise NULL. */
struct queue *prepare_death_if_exhausted(struct entry_ref ref, struct step *step);
void dead_letter_entry(struct entry_ref ref, struct queue *target);

/* The name of its dead-letter queue, which may lie in `room`. */
struct slice dead_letter_name(const struct queue *queue, char room[QUEUE_NAME_MAX]);

enum { DEAD_LETTER_HOLDERS = 2 };

/* Where the queue's dead letters may lie. Either may be NULL. */
void find_holders(const struct queue *queue, struct queue *holders[DEAD_LETTER_HOLDERS]);

struct dead_letters {
    int64_t count;
    const struct queue *holder; /* One that has some, or NULL. */
};

/* Those of the queue's messages that lie dead. It may meet an obstacle. */
struct dead_letters count_dead_letters(const struct queue *queue, struct step *step);
/* The dead letter that came from the queue and first had this id. It keeps its place in the execution's
 * `cursor` and `other_cursor`. */
struct entry_ref find_dead_letter(const struct queue *queue, int64_t first_id, struct execution *exec,
                                  struct step *step);

#endif
