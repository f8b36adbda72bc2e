/* load.h: load on a queue server. Each connection sends a step's requests, checks every reply, and only then
 * sends the next step's. It uses queues named bench-*.
 *
 * Without a rate the loop is closed: a connection begins its next round as soon as one ends. With a rate it
 * is open: rounds fall due at even intervals, and the connections take them in turn. One whose connection is
 * still busy begins late, but is timed from when it was due, so a stall counts for every message it delays.
 */
#ifndef CLI_BENCH_LOAD_H
#define CLI_BENCH_LOAD_H

#include <saker/histogram.h>

#include "base/error.h"
#include "cli/bench/dialect.h"

struct load_plan {
    const struct dialect *dialect;
    const char *address;         /* host:port */
    const char *token;           /* Or NULL. */
    const enum load_step *steps; /* One round, ending in STEP_COUNT. */
    int64_t connections, depth, size, priorities;
    int64_t queues; /* If there are more than connections, each round goes to the next. */
    /* Further connections, which wait for what the others put. A round then lasts until that is delivered. */
    int64_t consumers;
    int64_t rate;                  /* Messages a second, or 0. */
    int64_t duration_ms, messages; /* No round falls due past either. */
};

struct load_result {
    int64_t messages; /* That went through a whole round. */
    int64_t elapsed_ns;
    /* Of each step, up to its last reply. With consumers, of each message, up to its delivery. */
    saker_histogram latency;
};

/* Fails at the first wrong reply. */
MUST_CHECK bool load_run(const struct load_plan *plan, struct load_result *result, struct error *error);

#endif
