/* state.h: what the protocol remembers of a connection: the tube that it uses, those that it watches, and
 * the jobs that it has reserved. Only reply functions change those, so that they change in the order of the
 * commands. */
#ifndef PROTOCOL_BEANSTALK_STATE_H
#define PROTOCOL_BEANSTALK_STATE_H

#include "protocol/beanstalk/held.h"

struct beanstalk_state {
    struct tube *used;
    struct tube *only_watched;                /* What `watched` points to at first. */
    struct tube **watched;                    /* Never empty. */
    struct slice *watched_names;              /* In the same order and block; NULL at first. */
    uint32_t watched_count, watched_capacity; /* A capacity of 0 stands for `only_watched`. */
    struct held_jobs held;
    size_t kept_bytes; /* See service_keep_input. */
    bool is_producer, is_worker, is_waiting;
    bool skips_line; /* Up to the end of one that was too long. */
};

/* Over all of this protocol's connections, since the server started. */
struct beanstalk_totals {
    _Atomic int64_t connections, producers, workers, waiting; /* Now. */
    _Atomic int64_t opened, jobs;
};

extern struct beanstalk_totals beanstalk_totals;

static inline struct beanstalk_state *state_of(const struct client *client)
{
    return client->state;
}

/* Sets one of the connection's flags, and keeps the count of the connections that have it. */
static inline void set_counted(bool *flag, bool value, _Atomic int64_t *count)
{
    if (*flag != value) *count += value ? 1 : -1;
    *flag = value;
}

void beanstalk_open(struct client *client);
void beanstalk_close(struct client *client);

/* Its place in `watched`, or `watched_count`. */
size_t watched_find(const struct beanstalk_state *state, struct slice name);
/* False if it watches too many, or memory is short. */
MUST_CHECK bool watched_add(struct client *client, struct slice name);
void watched_remove(struct beanstalk_state *state, size_t place);

/* Notes a job that it has reserved. False when memory is short. */
MUST_CHECK bool hold_job(struct client *client, struct held_job job);

#endif
