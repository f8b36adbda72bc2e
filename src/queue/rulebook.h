/* rulebook.h: the queue settings that come from the settings file, and the server-wide limits on queues.
 * A store takes one over whole, at start and at each reload. */
#ifndef QUEUE_RULEBOOK_H
#define QUEUE_RULEBOOK_H

#include "base/table.h"
#include "queue/settings.h"

struct queue_limits {
    int64_t queues;
    int64_t waiters;
    int64_t dedupe_keys;
    int64_t memory_only; /* Bytes in queues whose journal is off. */
};

#define QUEUE_LIMITS_DEFAULT ((struct queue_limits){1000000, 1000000, 20000000, 256 * MIB})

struct rulebook_section {
    UT_hash_handle hh;
    struct settings settings;
    char name[];
};

struct rulebook {
    struct queue_limits limits;
    struct settings defaults;
    struct rulebook_section *sections;
};

/* An empty one with the default limits, or NULL. */
struct rulebook *rulebook_create(void);
/* The layer for [queue NAME], made on first use; NULL when out of memory. The name must be valid. */
struct settings *rulebook_add(struct rulebook *book, struct slice name);
const struct settings *rulebook_find(const struct rulebook *book, struct slice name);
/* Whether every section makes sense on its queue, and beside the others. */
MUST_CHECK bool rulebook_check(const struct rulebook *book, struct error *error);
/* A rulebook as bytes, to be kept or sent to another node. */
void rulebook_pack(const struct rulebook *book, struct buffer *out);
/* NULL if the bytes are not one, or out of memory. */
struct rulebook *rulebook_unpack(struct slice packed);
void rulebook_remove(struct rulebook *book, struct rulebook_section *section);
void rulebook_free(struct rulebook *book);

#endif
