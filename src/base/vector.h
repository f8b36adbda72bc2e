/* vector.h: looks at sixteen bytes at a time, through the compiler's portable vector types. */
#ifndef BASE_VECTOR_H
#define BASE_VECTOR_H

#include <endian.h>

#include "base/slice.h"
#include "base/util.h"

enum { VECTOR_SIZE = 16 };

/* The bytes are signed, so those outside ASCII are negative. Comparing vectors gives a mask, in which each
 * byte that passes is marked with all ones. */
typedef signed char vector __attribute__((vector_size(VECTOR_SIZE)));
typedef unsigned char unsigned_vector __attribute__((vector_size(VECTOR_SIZE)));

static inline vector vector_load(const char *at)
{
    vector bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* Marks the bytes from 0 to `limit`. */
static inline vector vector_up_to(vector bytes, unsigned char limit)
{
    return (vector)((unsigned_vector)bytes <= limit);
}

/* The index of the first mark, or VECTOR_SIZE. */
static inline size_t vector_first(vector marks)
{
    uint64_t halves[2];
    memcpy(halves, &marks, sizeof halves);
    if (__builtin_expect(!(halves[0] | halves[1]), true)) return VECTOR_SIZE;
    return halves[0] ? (unsigned)__builtin_ctzll(le64toh(halves[0])) / 8
                     : (unsigned)__builtin_ctzll(le64toh(halves[1])) / 8 + 8;
}

/* How many bytes precede the first that `mark` marks: all, if it marks none. */
static ALWAYS_INLINE size_t vector_span(struct slice text, vector (*mark)(vector))
{
    size_t first;
    if (text.size < VECTOR_SIZE) {
        vector bytes = {0};
        if (text.size) memcpy(&bytes, text.data, text.size);
        first = vector_first(mark(bytes));
        return MIN(first, text.size);
    }
    size_t last = text.size - VECTOR_SIZE;
    for (size_t at = 0; at < last; at += VECTOR_SIZE)
        if ((first = vector_first(mark(vector_load(text.data + at)))) < VECTOR_SIZE) return at + first;
    return last + vector_first(mark(vector_load(text.data + last)));
}

#endif
