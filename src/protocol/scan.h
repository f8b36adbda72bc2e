/* scan.h: reads a request's text several bytes at a time, or without watching for its end.
 * That is safe only inside a connection's input, which is followed by INPUT_PADDING zeros. */
#ifndef PROTOCOL_SCAN_H
#define PROTOCOL_SCAN_H

#include <endian.h>

#include "connection/protocol.h"

/* Eight bytes, with the first lowest. */
static inline uint64_t scan_eight(const char *at)
{
    _Static_assert(INPUT_PADDING >= sizeof(uint64_t), "a load may begin at the end of the input");
    uint64_t bytes;
    memcpy(&bytes, at, sizeof bytes);
    return le64toh(bytes);
}

/* The first such byte before `end`, or `end`. Faster than memchr over a word or two. */
static inline const char *scan_for(const char *at, const char *end, char byte)
{
    typedef char eight_bytes __attribute__((vector_size(8)));
    do {
        eight_bytes bytes;
        memcpy(&bytes, at, sizeof bytes);
        uint64_t hits = le64toh((uint64_t)(bytes == byte));
        if (hits) return MIN(at + (unsigned)__builtin_ctzll(hits) / 8, end);
    } while ((at += 8) < end);
    return end;
}

/* Returns the end of the digits at `at`. Their value means nothing if there are none, or more than 19. */
static inline const char *scan_digits(const char *at, uint64_t *value)
{
    uint64_t sum = (unsigned char)*at - (uint64_t)'0';
    if (sum <= 9)
        for (uint64_t digit; (digit = (unsigned char)*++at - (uint64_t)'0') <= 9;) sum = sum * 10 + digit;
    *value = sum;
    return at;
}

enum { CRLF_SIZE = 2 };

static inline bool scan_is_crlf(const char *at)
{
    return memcmp(at, "\r\n", CRLF_SIZE) == 0;
}

/* A command's name: lower-case letters and underscores. */
struct keyword {
    char text[24];
    size_t size;
};

#define KEYWORD(literal)                                                                                     \
    {                                                                                                        \
        literal, sizeof(literal) - 1                                                                         \
    }

/* Compares with eight bytes of a keyword, in either case: of those, only letters have this bit. */
static inline bool keyword_part_is(const char *part, uint64_t bytes)
{
    return (bytes | (scan_eight(part) & UINT64_C(0x2020202020202020))) == scan_eight(part);
}

/* The first eight bytes of a word, with zeros past its end. */
static inline uint64_t scan_head(struct slice word)
{
    return word.size < 8 ? scan_eight(word.data) & ((UINT64_C(1) << word.size * 8) - 1)
                         : scan_eight(word.data);
}

/* Compares without regard to case. `head` is the word's scan_head. */
static inline bool keyword_is(const struct keyword *keyword, struct slice word, uint64_t head)
{
    if (word.size != keyword->size || !keyword_part_is(keyword->text, head)) return false;
    for (size_t at = 8; at < word.size; at += 8)
        if (!keyword_part_is(keyword->text + at, scan_head(slice_skip(word, at)))) return false;
    return true;
}

#endif
