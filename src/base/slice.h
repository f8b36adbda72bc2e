/* slice.h: a borrowed run of bytes. It owns nothing and need not end in NUL. */
#ifndef BASE_SLICE_H
#define BASE_SLICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const char *data;
    size_t size;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})
/* The same, for a static initialiser. */
#define SLICE_INIT(literal)                                                                                  \
    {                                                                                                        \
        "" literal, sizeof(literal) - 1                                                                      \
    }
/* The two arguments that "%.*s" takes. */
#define SLICE_ARGS(slice) (int)(slice).size, ((slice).size ? (slice).data : "")

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, text ? strlen(text) : 0};
}

/* With a literal as the prefix, this compiles to a comparison or two and no call. */
static inline bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return prefix.size == 0 ||
           (slice.size >= prefix.size && memcmp(slice.data, prefix.data, prefix.size) == 0);
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && slice_starts_with(a, b);
}

static inline struct slice slice_prefix(struct slice slice, size_t most)
{
    return (struct slice){slice.data, slice.size < most ? slice.size : most};
}

/* `count` is at most the slice's size. */
static inline struct slice slice_skip(struct slice slice, size_t count)
{
    return count ? (struct slice){slice.data + count, slice.size - count} : slice;
}

/* Without the byte-order mark that some editors put before UTF-8. */
static inline struct slice slice_skip_bom(struct slice text)
{
    const struct slice mark = SLICE("\xEF\xBB\xBF");
    return slice_skip(text, slice_starts_with(text, mark) ? mark.size : 0);
}

/* Compares ASCII letters without regard to case. */
static inline bool slice_equal_nocase(struct slice a, struct slice b)
{
    if (a.size != b.size) return false;
    for (size_t i = 0; i < a.size; i++) {
        if (a.data[i] == b.data[i]) continue;
        int lower = a.data[i] | ('a' - 'A');
        if (lower != (b.data[i] | ('a' - 'A')) || lower < 'a' || lower > 'z') return false;
    }
    return true;
}

/* Orders by bytes, as strcmp does. */
int slice_compare(struct slice a, struct slice b);
/* The same for qsort and bsearch, over an array of slices. */
int slice_compare_items(const void *a, const void *b);
/* Returns what precedes the first separator and leaves the remainder in `rest`; with no separator, all. */
struct slice slice_cut(struct slice *rest, char separator);
struct slice slice_trim(struct slice slice);
/* Reads an optional minus and decimal digits, and nothing else. False on overflow. */
bool slice_to_int(struct slice text, int64_t *value);
bool slice_is_utf8(struct slice text);
/* A NUL-terminated copy for the caller to free, or NULL when out of memory. */
char *slice_dup(struct slice slice);

#endif
