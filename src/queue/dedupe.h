/* dedupe.h: the dedupe keys of recent puts, at about 36 bytes each.
 *
 * A key is remembered as a 96-bit digest of its queue, scope and text. Each queue keeps its keys in chunks,
 * oldest first, and a chunk is stored once however many checkpoints list it. One hash table finds the keys
 * of all queues. It grows and shrinks a bucket at a time (linear hashing), so no put waits for a rehash. */
#ifndef QUEUE_DEDUPE_H
#define QUEUE_DEDUPE_H

#include "base/deque.h"
#include "queue/op.h"
#include "queue/page.h"

struct model;

enum { CHUNK_KEYS = 512 };

struct dedupe_key {
    uint64_t digest;
    uint32_t more_digest;
    uint32_t next; /* In its bucket: a chunk's number times CHUNK_KEYS, plus an index. 0 ends the list. */
    int64_t id, expires_at;
};

struct key_chunk {
    TAILQ_ENTRY(key_chunk) link;
    struct dedupe_key *keys; /* Those in use are [start, end). */
    uint16_t start, end, capacity;
    /* With its queue, or by a purge. Its keys no longer count, and are dropped a few at a time. */
    bool is_deleted;
    uint32_t number;
    struct extent stored; /* Size 0 if it is not. No key is added to a chunk that is. */
};

struct key_table {
    struct buffer buckets; /* Of uint32_t. There are none until the replay has ended. */
    struct deque chunks;   /* By number, from 1. NULL where a number is free. */
    struct deque free_numbers;
    int64_t count, unstored_count;
};

/* The key of a draft that has one, with no id or expiry yet. */
struct dedupe_key dedupe_key_for(const struct queue *queue, const struct draft_options *options);
/* NULL if it is unknown or has expired. */
const struct dedupe_key *dedupe_find(const struct model *model, const struct dedupe_key *like);
/* Whether the server's limit lets this queue have that many more. */
bool dedupe_has_space(const struct queue *queue, int64_t count);
/* With `in_new_chunk` it shares no chunk with the keys before it. Adding a key twice does no harm. */
void dedupe_add(struct queue *queue, const struct dedupe_key *key, bool in_new_chunk);
/* Says where the storage has a chunk's keys, or with a size of 0 that it no longer has. */
void dedupe_set_stored(struct model *model, struct key_chunk *chunk, struct extent stored);

/* When the queue's oldest key is due to be dropped; INT64_MAX if it has none. */
int64_t dedupe_next_expiry(const struct queue *queue);
/* Drops up to `most` of those that are due. */
void dedupe_expire(struct queue *queue, int64_t most);
void dedupe_delete_keys(struct queue *queue);

/* Builds the hash table, once the replay has added all keys. */
void dedupe_start(struct model *model);
void dedupe_free(struct key_table *table);

#endif
