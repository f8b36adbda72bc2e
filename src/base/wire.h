/* wire.h: numbers and strings in a fixed byte order, for whatever is stored.
 * Reading past the end, or a malformed number, sets `failed` and yields zeros, so a reader decodes a
 * whole record and checks once. */
#ifndef BASE_WIRE_H
#define BASE_WIRE_H

#include <endian.h>

#include "base/buffer.h"

enum { WIRE_NUMBER_MAX = 10 };

/* Writes a varint: seven bits a byte, lowest first. The caller has made room. */
static inline char *wire_put(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7) *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

/* Zigzag encoding, which gives small negative numbers a short varint too. */
static inline uint64_t wire_zigzag(int64_t value)
{
    return value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;
}

static inline char *wire_put_32(char *at, uint32_t value)
{
    value = htole32(value);
    memcpy(at, &value, sizeof value);
    return at + sizeof value;
}

static inline char *wire_put_64(char *at, uint64_t value)
{
    return wire_put_32(wire_put_32(at, (uint32_t)value), (uint32_t)(value >> 32));
}

static inline void wire_add(struct buffer *out, uint64_t value)
{
    char *end = buffer_reserve(out, WIRE_NUMBER_MAX);
    if (end) out->size += (size_t)(wire_put(end, value) - end);
}

static inline void wire_add_signed(struct buffer *out, int64_t value)
{
    wire_add(out, wire_zigzag(value));
}

static inline void wire_add_slice(struct buffer *out, struct slice bytes)
{
    wire_add(out, bytes.size);
    buffer_add(out, bytes);
}

struct wire {
    struct slice rest;
    bool failed;
};

static inline struct slice wire_get_bytes(struct wire *in, uint64_t size)
{
    if (size > in->rest.size) {
        *in = (struct wire){.failed = true};
        return in->rest;
    }
    struct slice bytes = {in->rest.data, size};
    in->rest = slice_skip(in->rest, size);
    return bytes;
}

static inline uint64_t wire_get(struct wire *in)
{
    uint64_t value = 0;
    if (in->rest.size && (signed char)in->rest.data[0] >= 0) return (uint64_t)wire_get_bytes(in, 1).data[0];
    for (size_t i = 0; i < in->rest.size && i < WIRE_NUMBER_MAX; i++) {
        unsigned char byte = (unsigned char)in->rest.data[i];
        value |= (uint64_t)(byte & 0x7F) << (7 * i);
        if (byte < 0x80) {
            in->rest = slice_skip(in->rest, i + 1);
            return value;
        }
    }
    *in = (struct wire){.failed = true};
    return 0;
}

static inline int64_t wire_get_signed(struct wire *in)
{
    uint64_t value = wire_get(in);
    return (int64_t)(value & 1 ? ~(value >> 1) : value >> 1);
}

static inline uint32_t wire_get_32(struct wire *in)
{
    uint32_t value = 0;
    struct slice bytes = wire_get_bytes(in, sizeof value);
    if (bytes.size) memcpy(&value, bytes.data, sizeof value);
    return le32toh(value);
}

static inline uint64_t wire_get_64(struct wire *in)
{
    uint64_t low = wire_get_32(in);
    return low | (uint64_t)wire_get_32(in) << 32;
}

static inline struct slice wire_get_slice(struct wire *in)
{
    return wire_get_bytes(in, wire_get(in));
}

#endif
