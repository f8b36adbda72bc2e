#include "connection/backlog.h"

#include <stdlib.h>

#include "base/clock.h"

enum { FULL_PIECE = 256 << 10 };

struct backlog_piece {
    TAILQ_ENTRY(backlog_piece) link;
    struct buffer bytes;
    size_t sent;
};

static struct backlog_piece *add_piece(struct backlog *backlog)
{
    struct backlog_piece *piece = calloc(1, sizeof *piece);
    if (piece) TAILQ_INSERT_TAIL(&backlog->pieces, piece, link);
    return piece;
}

static void take_over(struct backlog_piece *piece, struct buffer *out, size_t skip)
{
    char *fitted = realloc(out->data, out->size);
    piece->bytes = fitted ? (struct buffer){.data = fitted, .size = out->size, .capacity = out->size} : *out;
    piece->sent = skip;
    *out = (struct buffer){0};
}

bool backlog_add(struct backlog **backlog_at, struct buffer *out, size_t skip)
{
    struct backlog *backlog = *backlog_at;
    if (!backlog) {
        backlog = *backlog_at = malloc(sizeof *backlog);
        if (!backlog) return false;
        *backlog = (struct backlog){.moved_ms = clock_monotonic_ms()};
        TAILQ_INIT(&backlog->pieces);
    }
    struct slice unsent = slice_skip(buffer_slice(out), skip);
    bool is_large = unsent.size >= MAX(skip, FULL_PIECE);
    struct backlog_piece *piece = TAILQ_LAST(&backlog->pieces, backlog_pieces);
    if (is_large || !piece || piece->bytes.size >= FULL_PIECE) piece = add_piece(backlog);
    if (!piece) return false;

    size_t capacity = piece->bytes.capacity;
    if (is_large)
        take_over(piece, out, skip);
    else
        buffer_add(&piece->bytes, unsent);
    backlog->memory += piece->bytes.capacity - capacity;
    backlog->size += unsent.size;
    return !piece->bytes.failed;
}

struct slice backlog_front(const struct backlog *backlog)
{
    const struct backlog_piece *piece = TAILQ_FIRST(&backlog->pieces);
    return slice_skip(buffer_slice(&piece->bytes), piece->sent);
}

static void drop_front(struct backlog *backlog)
{
    struct backlog_piece *piece = TAILQ_FIRST(&backlog->pieces);
    TAILQ_REMOVE(&backlog->pieces, piece, link);
    backlog->memory -= piece->bytes.capacity;
    buffer_free(&piece->bytes);
    free(piece);
}

void backlog_remove(struct backlog **backlog_at, size_t count)
{
    struct backlog *backlog = *backlog_at;
    if (!count) return;
    struct backlog_piece *piece = TAILQ_FIRST(&backlog->pieces);
    backlog->moved_ms = clock_monotonic_ms();
    backlog->size -= count;
    piece->sent += count;
    if (piece->sent == piece->bytes.size) drop_front(backlog);
    if (!backlog->size) backlog_free(backlog_at);
}

void backlog_free(struct backlog **backlog)
{
    if (!*backlog) return;
    while (!TAILQ_EMPTY(&(*backlog)->pieces)) drop_front(*backlog);
    free(*backlog);
    *backlog = NULL;
}
