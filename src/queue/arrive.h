/* arrive.h: messages entering a queue, by a put or a move: its limits, its ends, and where they stay. */
#ifndef QUEUE_ARRIVE_H
#define QUEUE_ARRIVE_H

#include "queue/rules.h"

/* What is about to arrive. */
struct incoming {
    int64_t count, bytes, last_bytes, largest;
    bool has_ttl; /* Some draft has. */
};

static inline void incoming_add(struct incoming *incoming, size_t size)
{
    incoming->count++;
    incoming->bytes += incoming->last_bytes = (int64_t)size;
    incoming->largest = MAX(incoming->largest, incoming->last_bytes);
}

static inline struct incoming incoming_of(const struct entry *entry)
{
    struct incoming incoming = {0};
    incoming_add(&incoming, entry->size);
    return incoming;
}

/* Whether it is within the queue's limits as things stand. */
bool incoming_fits(const struct queue *queue, const struct incoming *incoming);
/* Whether the queue can take it, once old messages are discarded if it is set to do so. */
enum op_status incoming_check(const struct queue *queue, const struct incoming *incoming);
/* Finds those old messages. If there are any, it adds their removal to `cost` and reserves the sum. */
bool prepare_discards(struct queue *queue, const struct incoming *incoming, size_t *cost, struct step *step);
void discard_oldest(struct queue *queue, const struct incoming *incoming);
/* Gives the entries their ids, and stores them. Nothing is checked. */
void queue_receive(struct queue *queue, const struct arrival *arrival, enum list_end end);

/* `moved` is the entry as it is to arrive, but for its id. The target must have space for it. */
void move_entry(struct entry_ref from, struct queue *target, struct entry moved, enum list_end end);

/* For a move that the server makes by itself: reserve its cost, then prepare it, then make it. */
size_t move_cost(struct entry_ref from, size_t target_name_size);
enum op_status prepare_move(struct entry_ref from, struct queue *target, size_t cost, struct step *step);
void move_one(struct entry_ref from, struct queue *target, struct entry moved);

#endif
