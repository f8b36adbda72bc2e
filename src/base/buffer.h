/* buffer.h: growing bytes. All zeros is an empty buffer.
 * Running out of memory sets `failed`, which stays set until the buffer is freed, so a writer appends
 * freely and checks once before it uses the contents. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include <endian.h>

#include "base/slice.h"
#include "base/util.h"

struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
};

COLD char *buffer_grow(struct buffer *buffer, size_t more);

/* Room for `more` bytes past the end, or NULL. The caller adds what it wrote to `size`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more)
{
    return buffer->capacity - buffer->size > more ? buffer->data + buffer->size : buffer_grow(buffer, more);
}

static inline void buffer_add(struct buffer *buffer, struct slice bytes)
{
    char *end = bytes.size ? buffer_reserve(buffer, bytes.size) : NULL;
    if (!end) return;
    memcpy(end, bytes.data, bytes.size);
    buffer->size += bytes.size;
}

static inline void buffer_add_char(struct buffer *buffer, char byte)
{
    buffer_add(buffer, (struct slice){&byte, 1});
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data, buffer->size};
}

/* For text in several pieces: reserve room for all, put them one after another, and pass the last end to
 * buffer_commit. */

static inline void buffer_commit(struct buffer *buffer, const char *end)
{
    buffer->size = (size_t)(end - buffer->data);
}

static inline char *put_slice(char *at, struct slice bytes)
{
    if (bytes.size) memcpy(at, bytes.data, bytes.size);
    return at + bytes.size;
}

enum { DECIMAL_ROOM = 20, EIGHT_DIGITS = 100000000 };

char *put_long_decimal(char *at, uint64_t value);

/* The four decimal digits of a value below 10,000, one in each byte, with the first in the lowest. It
 * multiplies and shifts instead of dividing, two digits at a time. */
static inline uint64_t four_digits(uint32_t value)
{
    uint32_t hundreds = value * 5243 >> 19, pairs = hundreds | (value - hundreds * 100) << 16;
    uint32_t tens = (pairs * 103 >> 10) & 0x000F000F;
    return tens | (pairs - tens * 10) << 8;
}

/* Writes the value in decimal and returns its end. It may overwrite all DECIMAL_ROOM bytes at `at`. */
static inline char *put_decimal(char *at, uint64_t value)
{
    if (value >= EIGHT_DIGITS) return put_long_decimal(at, value);
    uint32_t small = (uint32_t)value;
    uint64_t digits = small < 10000 ? four_digits(small) << 32
                                    : four_digits(small / 10000) | four_digits(small % 10000) << 32;
    unsigned zeros = (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    uint64_t text = htole64((digits | UINT64_C(0x3030303030303030)) >> zeros * 8);
    memcpy(at, &text, sizeof text);
    return at + sizeof text - zeros;
}

/* In decimal, several times faster than buffer_printf. */
void buffer_add_int(struct buffer *buffer, int64_t value);
PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);
/* Removes the first `count` bytes. */
void buffer_consume(struct buffer *buffer, size_t count);
/* Gives back the room past the end, if it can. */
void buffer_trim(struct buffer *buffer);
/* Moves the bytes to an aligned address, if there is memory for that. They stay until the buffer grows. */
void buffer_align(struct buffer *buffer, size_t alignment);
/* Leaves an empty, usable buffer. */
void buffer_free(struct buffer *buffer);

#endif
