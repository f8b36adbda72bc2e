/* dialect.h: how the load generator speaks to each kind of server. */
#ifndef CLI_BENCH_DIALECT_H
#define CLI_BENCH_DIALECT_H

#include <sys/types.h>

#include "base/buffer.h"

enum load_step { STEP_HANDSHAKE, STEP_PUT, STEP_TAKE, STEP_LEASE, STEP_CONFIRM, STEP_AWAIT, STEP_COUNT };

/* In a relay, a body begins with its producer's number in this many digits. */
enum { SIGNATURE_SIZE = 5 };
/* In a sorted set, it begins with the message's number, since equal members would be one. */
enum { SERIAL_SIZE = 12 };

/* What a dialect needs to know about one connection of the load generator. */
struct load_client {
    char queue[24];
    unsigned number;
    unsigned priorities; /* How many its puts go round. */
    struct slice host, token;
    struct slice body;      /* Letters and digits, which no protocol needs to escape. */
    struct slice signature; /* Of the message that STEP_AWAIT has just read. */
    /* Requests that a dialect builds from replies, sent in place of STEP_CONFIRM's. */
    struct buffer receipts;
};

enum { REPLY_INCOMPLETE = 0, REPLY_WRONG = -1 };

struct dialect {
    const char *name;
    const char *address; /* Where such a server listens by default. */
    bool takes, leases, waits, has_priorities;
    bool binds_queue; /* A connection can use only the queue that it named in its handshake. */
    /* Appends the requests that do a step for `count` messages, and returns how many replies they get. */
    unsigned (*write)(const struct load_client *client, enum load_step step, unsigned count,
                      struct buffer *out);
    /* Checks the reply at the start of `in`, body included. Returns its size, or one of REPLY_*. */
    ssize_t (*read)(struct load_client *client, enum load_step step, struct slice in);
    /* Or NULL. Writes serials, from `first` on, into the requests of a put of `count` messages. */
    void (*renumber)(const struct load_client *client, struct buffer *requests, unsigned count,
                     int64_t first);
};

/* Writes the number's last `size` digits, with leading zeros. */
void write_digits(char *to, size_t size, uint64_t number);

/* NULL for an unknown name. */
const struct dialect *dialect_find(const char *name);

#endif
