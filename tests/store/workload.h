/* workload.h: random requests of every kind, run on a store and on the reference, which must agree.
 * It drives any store, through `run`. */
#ifndef STORE_WORKLOAD_H
#define STORE_WORKLOAD_H

#include "base/arena.h"
#include "base/error.h"
#include "store/reference.h"
#include "support/dice.h"

enum { MOST_ACTIONS = 12, KEPT_RECEIPTS = 64 };

struct workload {
    /* Runs the operations on that session's connection. Results last until its next run. */
    void (*run)(void *context, size_t session, struct op *ops, size_t count);
    void *context;
    bool timeless;     /* For a clock that the reference cannot follow: nothing ends within an hour. */
    bool durable_only; /* No memory queue and no open reads, so a restart may come unannounced. */
    struct dice dice;

    struct reference reference;
    struct error error; /* The disagreement. */
    uint32_t serials, key_generation;
    bool rates_in_doubt;   /* After a crash, until PACED has been deleted. */
    bool balance_in_doubt; /* Likewise for LIST. */
    struct arena arena;
    /* The latest batch. Those from `acknowledged` on were not answered. */
    struct action actions[2 * MOST_ACTIONS];
    size_t action_count, acknowledged;
    struct held_lease {
        enum queue_index queue;
        struct plain_message message;
        struct receipt receipt;
    } leases[KEPT_RECEIPTS];
    size_t lease_count;
};

enum verdict { AGREES, STORE_STOPPED, DISAGREES };

struct workload *workload_create(uint64_t seed, int64_t now);
void workload_destroy(struct workload *workload);
/* One random batch. */
enum verdict workload_step(struct workload *workload);
/* A batch of just this. */
enum verdict workload_do(struct workload *workload, struct action action);
/* Call it when the store's clock has moved, to no later than reference_next_event. */
enum verdict workload_advance(struct workload *workload, int64_t now);
/* Compares every message of every queue. */
enum verdict workload_compare(struct workload *workload);
/* As that, after a restart: each request that was not answered must have landed whole or not at all, and
 * only after those before it. */
enum verdict workload_recover(struct workload *workload);

/* generate.c */
void workload_generate(struct workload *workload);
struct op workload_op(struct workload *workload, const struct action *action);

#endif
