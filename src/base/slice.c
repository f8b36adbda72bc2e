#include "base/slice.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/vector.h"

int slice_compare(struct slice a, struct slice b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, a.size < b.size ? a.size : b.size) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

int slice_compare_items(const void *a, const void *b)
{
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

struct slice slice_cut(struct slice *rest, char separator)
{
    const char *found = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    struct slice head = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = slice_skip(*rest, head.size + (found != NULL));
    return head;
}

struct slice slice_trim(struct slice slice)
{
    while (slice.size && isspace((unsigned char)slice.data[0])) slice = slice_skip(slice, 1);
    while (slice.size && isspace((unsigned char)slice.data[slice.size - 1])) slice.size--;
    return slice;
}

bool slice_to_int(struct slice text, int64_t *value)
{
    bool negative = text.size && text.data[0] == '-';
    if (text.size == negative) return false;
    int64_t sum = 0;
    for (size_t i = negative; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, negative ? -digit : digit, &sum))
            return false;
    }
    *value = sum;
    return true;
}

static inline bool is_ascii(const unsigned char *at, size_t words)
{
    uint64_t all = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < words; i++) {
        uint64_t word;
        memcpy(&word, at + i * sizeof word, sizeof word);
        all |= word;
    }
    return !(all & UINT64_C(0x8080808080808080));
}

/* How many of the first bytes are ASCII, give or take the last seven. */
static size_t ascii_run(const unsigned char *bytes, size_t size)
{
    if (size < 8 || !is_ascii(bytes, 1)) return 0;
    size_t run = 8;
    while (size - run >= 64 && is_ascii(bytes + run, 8)) run += 64;
    while (size - run >= 8 && is_ascii(bytes + run, 1)) run += 8;
    return run;
}

/* Whether a byte may stand in UTF-8 depends only on the three before it. */
enum { UTF8_CONTEXT = 3 };

/* Checks a vector of bytes, which their context precedes. */
static inline bool fits_utf8(const char *at)
{
    unsigned_vector byte = (unsigned_vector)vector_load(at), last = (unsigned_vector)vector_load(at - 1);
    vector must_continue = (last >= 0xC0) | ((unsigned_vector)vector_load(at - 2) >= 0xE0) |
                           ((unsigned_vector)vector_load(at - 3) >= 0xF0);
    vector overlong =
        ((byte & 0xFE) == 0xC0) | ((last == 0xE0) & (byte < 0xA0)) | ((last == 0xF0) & (byte < 0x90));
    vector surrogate = (last == 0xED) & (byte >= 0xA0);
    vector past_unicode = (byte >= 0xF5) | ((last == 0xF4) & (byte >= 0x90));
    vector faults = (must_continue ^ ((byte & 0xC0) == 0x80)) | overlong | surrogate | past_unicode;
    return vector_first(faults) == VECTOR_SIZE;
}

/* The same at either end of a text, with zeros for what lies outside it. */
static bool edge_fits_utf8(struct slice text, size_t at)
{
    char padded[UTF8_CONTEXT + VECTOR_SIZE] = {0};
    size_t before = MIN(at, UTF8_CONTEXT);
    memcpy(padded + UTF8_CONTEXT - before, text.data + at - before,
           before + MIN(text.size - at, VECTOR_SIZE));
    return fits_utf8(padded + UTF8_CONTEXT);
}

static NOINLINE bool is_mixed_utf8(struct slice text)
{
    if (!edge_fits_utf8(text, 0)) return false;
    size_t at = VECTOR_SIZE;
    for (; at + VECTOR_SIZE <= text.size; at += VECTOR_SIZE) {
        /* ASCII that follows ASCII needs no check. */
        while (at + 64 + VECTOR_SIZE <= text.size && is_ascii((const unsigned char *)text.data + at - 1, 8))
            at += 63;
        if (!fits_utf8(text.data + at)) return false;
    }
    /* This reaches past the end, where a character that was cut short shows. */
    return at > text.size || edge_fits_utf8(text, at);
}

bool slice_is_utf8(struct slice text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t at = ascii_run(bytes, text.size);
    while (at < text.size && bytes[at] < 0x80) at++;
    return at == text.size || is_mixed_utf8(slice_skip(text, at));
}

char *slice_dup(struct slice slice)
{
    char *copy = malloc(slice.size + 1);
    if (!copy) return NULL;
    if (slice.size) memcpy(copy, slice.data, slice.size);
    copy[slice.size] = '\0';
    return copy;
}
