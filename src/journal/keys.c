/* keys.c: dedupe keys in checkpoints. A chunk of keys is stored once, as a blob, and each checkpoint then
 * lists only where it is. So a checkpoint costs what has been added since the last, not all that is held. */
#include <inttypes.h>

#include "journal/internal.h"

/* A smaller chunk is not worth closing: its keys go into the manifest one by one. */
enum { FEWEST_KEYS_STORED = 32 };
enum { PACKED_KEY_MAX = 12 + 2 * WIRE_NUMBER_MAX };

static bool is_to_be_kept(const struct queue *queue, const struct key_chunk *chunk)
{
    return queue->settings->journal && !chunk->is_deleted;
}

static struct slice pack_chunk(const struct key_chunk *chunk, char packed[CHUNK_KEYS * PACKED_KEY_MAX])
{
    char *at = packed;
    struct dedupe_key last = {0};
    for (const struct dedupe_key *key = chunk->keys + chunk->start; key < chunk->keys + chunk->end;
         last = *key++) {
        at = wire_put_32(wire_put_64(at, key->digest), key->more_digest);
        at = put_difference(put_difference(at, key->id, last.id), key->expires_at, last.expires_at);
    }
    return (struct slice){packed, (size_t)(at - packed)};
}

bool keys_save(struct journal *journal, struct queue *queue)
{
    struct key_chunk *chunk;
    TAILQ_FOREACH (chunk, &queue->key_chunks, link) {
        if (chunk->stored.size || chunk->end - chunk->start < FEWEST_KEYS_STORED ||
            !is_to_be_kept(queue, chunk))
            continue;
        /* Keys that have come since the checkpoint began are not put off, or it might never catch up. */
        if (!maintenance_has_budget(journal) && chunk->keys[chunk->start].id < journal->checkpoint.next_id)
            return false;
        char packed[CHUNK_KEYS * PACKED_KEY_MAX];
        struct slice bytes = pack_chunk(chunk, packed);
        if (!try_reserve_for_maintenance(journal, 2 * bytes.size)) return false;
        dedupe_set_stored(journal->model, chunk, append_twice(journal, bytes));
        maintenance_charge(journal, 2 * (int64_t)bytes.size);
    }
    return true;
}

void live_bytes_add_keys(struct journal *journal, struct queue *queue)
{
    const struct key_chunk *chunk;
    TAILQ_FOREACH (chunk, &queue->key_chunks, link) {
        struct segment *home = segment_find(journal, segment_of(chunk->stored.location));
        if (home && is_to_be_kept(queue, chunk)) home->live += 2 * (int64_t)chunk->stored.size;
        maintenance_charge(journal, KEY_CHUNK_VISIT_COST);
    }
}

void keys_write(struct journal *journal, struct buffer *out, struct queue *queue)
{
    struct key_chunk *chunk;
    TAILQ_FOREACH (chunk, &queue->key_chunks, link) {
        if (!is_to_be_kept(queue, chunk)) {
            dedupe_set_stored(journal->model, chunk, (struct extent){0}); /* Its segment may now be freed. */
        } else if (chunk->stored.size) {
            wire_add(out, RECORD_KEY_CHUNK);
            write_extent(out, chunk->stored);
        } else {
            for (size_t i = chunk->start; i < chunk->end; i++) write_key(out, &chunk->keys[i]);
        }
    }
    live_bytes_add_keys(journal, queue);
}

void keys_leave_victims(struct journal *journal, struct queue *queue)
{
    struct key_chunk *chunk;
    TAILQ_FOREACH (chunk, &queue->key_chunks, link) {
        const struct segment *home = segment_find(journal, segment_of(chunk->stored.location));
        if (home && home->victim) dedupe_set_stored(journal->model, chunk, (struct extent){0});
        maintenance_charge(journal, KEY_CHUNK_VISIT_COST);
    }
}

bool keys_load(struct journal *journal, struct queue *queue, struct extent extent)
{
    char packed[CHUNK_KEYS * PACKED_KEY_MAX];
    enum read_result result =
        extent.size <= sizeof packed ? read_stored_twice(journal, extent, packed) : READ_FAILED;
    if (result == READ_DAMAGED)
        report_damage(journal, segment_of(extent.location),
                      "dedupe keys of queue '%.*s', at offset %" PRIu32 ", are damaged and lost",
                      SLICE_ARGS(queue->name), offset_of(extent.location));
    if (result != READ_OK) return result == READ_DAMAGED;
    struct wire in = {.rest = {packed, extent.size}};
    struct dedupe_key key = {0};
    size_t count = 0;
    while (in.rest.size && !in.failed) {
        key.digest = wire_get_64(&in);
        key.more_digest = wire_get_32(&in);
        key.id = get_difference(&in, key.id);
        key.expires_at = get_difference(&in, key.expires_at);
        if (key.expires_at >= journal->model->now) dedupe_add(queue, &key, count++ == 0);
    }
    if (count && !journal->model->failed)
        dedupe_set_stored(journal->model, TAILQ_LAST(&queue->key_chunks, key_chunks), extent);
    return true;
}
