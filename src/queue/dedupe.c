#include "queue/dedupe.h"

#include <stdlib.h>

#include "queue/rules.h"

/* Past the limit, a queue may hold up to this many times the keys that are still to spare. An eighth of the
 * limit is kept spare, so the queues that hold most are refused first, and those that hold few hardly ever.
 */
enum { SHARE_OF_SPARE = 8 };
enum { MOST_CHUNKS = UINT32_MAX / CHUNK_KEYS, FEWEST_KEYS = 2 };

struct dedupe_key dedupe_key_for(const struct queue *queue, const struct draft_options *options)
{
    uint64_t halves[2];
    for (size_t half = 0; half < COUNT_OF(halves); half++) {
        uint64_t seed = queue->key + half;
        if (queue->settings->dedupe_per_group) seed = hash_bytes(options->group, seed);
        halves[half] = hash_bytes(options->dedupe_key, seed);
    }
    return (struct dedupe_key){.digest = halves[0], .more_digest = (uint32_t)halves[1]};
}

static struct key_chunk *chunk_of(const struct key_table *table, uint32_t place)
{
    return deque_at(&table->chunks, place / CHUNK_KEYS - 1)->pointer;
}

static struct dedupe_key *key_at(const struct key_table *table, uint32_t place)
{
    return &chunk_of(table, place)->keys[place % CHUNK_KEYS];
}

static uint32_t place_of(const struct key_chunk *chunk, size_t index)
{
    return chunk->number * CHUNK_KEYS + (uint32_t)index;
}

static size_t bucket_count(const struct key_table *table)
{
    return table->buckets.size / sizeof(uint32_t);
}

/* Where the digest would go if there were this many buckets. */
static uint32_t *bucket_among(const struct key_table *table, size_t count, uint64_t digest)
{
    uint64_t mask = UINT64_MAX >> __builtin_clzll(count);
    return (uint32_t *)(void *)table->buckets.data +
           ((digest & mask) < count ? digest & mask : digest & mask >> 1);
}

static uint32_t *bucket_of(const struct key_table *table, uint64_t digest)
{
    return bucket_among(table, bucket_count(table), digest);
}

static void link_key(struct key_table *table, struct dedupe_key *key, uint32_t place)
{
    uint32_t *bucket = bucket_of(table, key->digest);
    key->next = *bucket;
    *bucket = place;
}

/* Puts each key of a list that has been taken out of its bucket where it now belongs. */
static void relink_keys(struct key_table *table, uint32_t place)
{
    for (uint32_t next; place; place = next) {
        next = key_at(table, place)->next;
        link_key(table, key_at(table, place), place);
    }
}

static void add_bucket(struct model *model)
{
    struct key_table *table = &model->keys;
    size_t count = bucket_count(table);
    uint32_t moved = 0;
    buffer_add(&table->buckets, (struct slice){(const char *)&moved, sizeof moved});
    if (!model_check(model, !table->buckets.failed) || count == 0) return;
    uint32_t *split = bucket_among(table, count, count);
    moved = *split;
    *split = 0;
    relink_keys(table, moved);
}

static void drop_bucket(struct key_table *table)
{
    uint32_t moved = *bucket_of(table, bucket_count(table) - 1);
    table->buckets.size -= sizeof moved;
    relink_keys(table, moved);
}

const struct dedupe_key *dedupe_find(const struct model *model, const struct dedupe_key *like)
{
    const struct key_table *table = &model->keys;
    for (uint32_t place = table->count ? *bucket_of(table, like->digest) : 0; place;) {
        const struct dedupe_key *key = key_at(table, place);
        if (key->digest == like->digest && key->more_digest == like->more_digest &&
            key->expires_at >= model->now && !chunk_of(table, place)->is_deleted)
            return key;
        place = key->next;
    }
    return NULL;
}

bool dedupe_has_space(const struct queue *queue, int64_t count)
{
    const struct key_table *table = &queue->model->keys;
    int64_t limit = queue->model->book->limits.dedupe_keys, over = table->count + count - limit;
    return table->chunks.size - table->free_numbers.size + count / CHUNK_KEYS + 1 < MOST_CHUNKS &&
           (over <= 0 || queue->key_count + count <= limit - SHARE_OF_SPARE * over);
}

static struct key_chunk *add_chunk(struct queue *queue)
{
    struct key_table *table = &queue->model->keys;
    struct key_chunk *chunk = calloc(1, sizeof *chunk);
    if (!chunk || (!table->free_numbers.size && !deque_push(&table->chunks, (union item){0}))) {
        free(chunk);
        return NULL;
    }
    chunk->number =
        table->free_numbers.size ? (uint32_t)deque_pop(&table->free_numbers).number : table->chunks.size;
    deque_at(&table->chunks, chunk->number - 1)->pointer = chunk;
    TAILQ_INSERT_TAIL(&queue->key_chunks, chunk, link);
    return chunk;
}

static bool resize_chunk(struct key_chunk *chunk, size_t capacity)
{
    struct dedupe_key *keys = reallocarray(chunk->keys, capacity, sizeof *keys);
    if (!keys) return false;
    chunk->keys = keys;
    chunk->capacity = (uint16_t)capacity;
    return true;
}

void dedupe_add(struct queue *queue, const struct dedupe_key *key, bool in_new_chunk)
{
    struct model *model = queue->model;
    struct key_table *table = &model->keys;
    struct key_chunk *chunk = in_new_chunk ? NULL : TAILQ_LAST(&queue->key_chunks, key_chunks);
    if (!chunk || chunk->end == CHUNK_KEYS || chunk->stored.size || chunk->is_deleted)
        chunk = add_chunk(queue);
    /* A queue that holds many keys gets whole chunks at once, which leaves no holes in the heap. */
    size_t wanted = MIN(MAX((size_t)queue->key_count, FEWEST_KEYS) + (chunk ? chunk->end : 0), CHUNK_KEYS);
    if (!model_check(model, chunk && (chunk->end < chunk->capacity || resize_chunk(chunk, wanted)))) return;
    if (!model->replaying && (size_t)table->count >= bucket_count(table)) add_bucket(model);
    if (model->failed) return;
    chunk->keys[chunk->end] = *key;
    if (!model->replaying) link_key(table, &chunk->keys[chunk->end], place_of(chunk, chunk->end));
    chunk->end++;
    queue->key_count++;
    table->count++;
    table->unstored_count++;
}

void dedupe_set_stored(struct model *model, struct key_chunk *chunk, struct extent stored)
{
    model->keys.unstored_count += (!stored.size - !chunk->stored.size) * (int64_t)(chunk->end - chunk->start);
    model->freed_bytes += 2 * (int64_t)chunk->stored.size;
    chunk->stored = stored;
    if (stored.size && chunk->capacity > chunk->end) resize_chunk(chunk, chunk->end);
}

int64_t dedupe_next_expiry(const struct queue *queue)
{
    const struct key_chunk *chunk = TAILQ_FIRST(&queue->key_chunks);
    if (!chunk || chunk->is_deleted) return chunk ? 0 : INT64_MAX;
    /* A key from before the window was shortened must not keep all those behind it. */
    int64_t expires_at = chunk->keys[chunk->start].expires_at, window = queue->settings->dedupe_window;
    return expires_at > queue->model->now + window ? queue->settings_since + window : expires_at;
}

static void free_chunk(struct queue *queue, struct key_chunk *chunk)
{
    struct key_table *table = &queue->model->keys;
    dedupe_set_stored(queue->model, chunk, (struct extent){0});
    TAILQ_REMOVE(&queue->key_chunks, chunk, link);
    deque_at(&table->chunks, chunk->number - 1)->pointer = NULL;
    model_check(queue->model, deque_push(&table->free_numbers, (union item){.number = chunk->number}));
    free(chunk->keys);
    free(chunk);
}

static void drop_oldest_key(struct queue *queue)
{
    struct key_table *table = &queue->model->keys;
    struct key_chunk *chunk = TAILQ_FIRST(&queue->key_chunks);
    const struct dedupe_key *key = &chunk->keys[chunk->start];
    uint32_t *link = bucket_of(table, key->digest);
    while (*link != place_of(chunk, chunk->start)) link = &key_at(table, *link)->next;
    *link = key->next;
    queue->key_count--;
    table->count--;
    table->unstored_count -= !chunk->stored.size;
    if (++chunk->start == chunk->end) free_chunk(queue, chunk);
    while (table->count && bucket_count(table) > 2 * (size_t)table->count) drop_bucket(table);
    if (table->count == 0) dedupe_free(table);
}

void dedupe_expire(struct queue *queue, int64_t most)
{
    while (most-- > 0 && dedupe_next_expiry(queue) < queue->model->now) drop_oldest_key(queue);
}

void dedupe_delete_keys(struct queue *queue)
{
    struct key_chunk *chunk;
    TAILQ_FOREACH (chunk, &queue->key_chunks, link) chunk->is_deleted = true;
}

void dedupe_start(struct model *model)
{
    struct key_table *table = &model->keys;
    size_t size = (size_t)table->count * sizeof(uint32_t);
    if (size == 0 || !model_need(model, buffer_reserve(&table->buckets, size))) return;
    memset(table->buckets.data, 0, table->buckets.size = size);
    for (size_t at = 0; at < table->chunks.size; at++) {
        struct key_chunk *chunk = deque_at(&table->chunks, at)->pointer;
        for (size_t i = 0; i < chunk->end; i++) link_key(table, &chunk->keys[i], place_of(chunk, i));
    }
}

void dedupe_free(struct key_table *table)
{
    for (size_t at = 0; at < table->chunks.size; at++) {
        struct key_chunk *chunk = deque_at(&table->chunks, at)->pointer;
        if (chunk) free(chunk->keys);
        free(chunk);
    }
    buffer_free(&table->buckets);
    deque_free(&table->chunks);
    deque_free(&table->free_numbers);
}
