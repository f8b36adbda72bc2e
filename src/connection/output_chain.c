#include "connection/output_chain.h"

#include <stdlib.h>

#include "base/clock.h"

enum { FULL_CHUNK = 256 << 10 };

struct output_chunk {
    TAILQ_ENTRY(output_chunk) link;
    struct buffer bytes;
    size_t sent;
};

static struct output_chunk *add_chunk(struct output_chain *chain)
{
    struct output_chunk *chunk = calloc(1, sizeof *chunk);
    if (chunk) TAILQ_INSERT_TAIL(&chain->chunks, chunk, link);
    return chunk;
}

static void take_over(struct output_chunk *chunk, struct buffer *out, size_t skip)
{
    char *fitted = realloc(out->data, out->size);
    chunk->bytes = fitted ? (struct buffer){.data = fitted, .size = out->size, .capacity = out->size} : *out;
    chunk->sent = skip;
    *out = (struct buffer){0};
}

bool output_chain_add(struct output_chain **chain_at, struct buffer *out, size_t skip)
{
    struct output_chain *chain = *chain_at;
    if (!chain) {
        chain = *chain_at = malloc(sizeof *chain);
        if (!chain) return false;
        int64_t now = clock_monotonic_ms();
        *chain = (struct output_chain){.progress_ms = now, .step_ms = now};
        TAILQ_INIT(&chain->chunks);
    }
    struct slice unsent = slice_skip(buffer_slice(out), skip);
    bool is_large = unsent.size >= MAX(skip, FULL_CHUNK);
    struct output_chunk *chunk = TAILQ_LAST(&chain->chunks, output_chunks);
    if (is_large || !chunk || chunk->bytes.size >= FULL_CHUNK) chunk = add_chunk(chain);
    if (!chunk) return false;

    size_t capacity = chunk->bytes.capacity;
    if (is_large)
        take_over(chunk, out, skip);
    else
        buffer_add(&chunk->bytes, unsent);
    chain->memory += chunk->bytes.capacity - capacity;
    chain->size += unsent.size;
    return !chunk->bytes.failed;
}

struct slice output_chain_front(const struct output_chain *chain)
{
    const struct output_chunk *chunk = TAILQ_FIRST(&chain->chunks);
    return slice_skip(buffer_slice(&chunk->bytes), chunk->sent);
}

static void drop_front(struct output_chain *chain)
{
    struct output_chunk *chunk = TAILQ_FIRST(&chain->chunks);
    TAILQ_REMOVE(&chain->chunks, chunk, link);
    chain->memory -= chunk->bytes.capacity;
    buffer_free(&chunk->bytes);
    free(chunk);
}

void output_chain_remove(struct output_chain **chain_at, size_t count)
{
    struct output_chain *chain = *chain_at;
    if (!count) return;
    struct output_chunk *chunk = TAILQ_FIRST(&chain->chunks);
    chain->progress_ms = clock_monotonic_ms();
    if (crosses_progress_step(chain->size, chain->size - count)) chain->step_ms = chain->progress_ms;
    chain->size -= count;
    chunk->sent += count;
    if (chunk->sent == chunk->bytes.size) drop_front(chain);
    if (!chain->size) output_chain_free(chain_at);
}

void output_chain_free(struct output_chain **chain)
{
    if (!*chain) return;
    while (!TAILQ_EMPTY(&(*chain)->chunks)) drop_front(*chain);
    free(*chain);
    *chain = NULL;
}
