#include "journal/format.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"

#define MAGIC SLICE("sakerlog")
enum { NUMBER_DIGITS = 10, CHECKSUM_SIZE = 8 };

struct file_name segment_name(uint32_t number)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%0*" PRIu32 ".log", NUMBER_DIGITS, number);
    return name;
}

struct file_name damaged_segment_name(uint32_t number)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%0*" PRIu32 ".damaged", NUMBER_DIGITS, number);
    return name;
}

uint32_t segment_number(const char *name)
{
    int64_t number;
    bool numbered = slice_to_int(slice_prefix(slice_of(name), NUMBER_DIGITS), &number);
    return numbered && strcmp(name, segment_name((uint32_t)number).text) == 0 ? (uint32_t)number : 0;
}

static uint64_t header_checksum(const char *header)
{
    return hash_bytes((struct slice){header, SEGMENT_HEADER_SIZE - CHECKSUM_SIZE}, 0);
}

void segment_header_write(char header[SEGMENT_HEADER_SIZE], uint64_t seed, uint32_t version)
{
    memset(header, 0, SEGMENT_HEADER_SIZE);
    wire_put_64(wire_put_32(mempcpy(header, MAGIC.data, MAGIC.size), version), seed);
    wire_put_64(header + SEGMENT_HEADER_SIZE - CHECKSUM_SIZE, header_checksum(header));
}

enum header_status segment_header_read(struct slice bytes, uint64_t *seed, uint32_t *version)
{
    if (bytes.size < SEGMENT_HEADER_SIZE || !slice_starts_with(bytes, MAGIC)) return HEADER_DAMAGED;
    struct wire in = {.rest = slice_skip(bytes, MAGIC.size)};
    *version = wire_get_32(&in);
    *seed = wire_get_64(&in);
    in.rest = slice_skip(bytes, SEGMENT_HEADER_SIZE - CHECKSUM_SIZE);
    /* The version counts only with the checksum, as a power cut during an upgrade can garble it. */
    if (wire_get_64(&in) != header_checksum(bytes.data)) return HEADER_DAMAGED;
    return *version > FORMAT_VERSION ? HEADER_LATER_VERSION : HEADER_VALID;
}

/* The seed is secret and positions never repeat, so neither a message's body nor what a recycled segment
 * held before can pass for a commit. */
static uint64_t salt(uint64_t position, uint64_t seed)
{
    return position ^ seed;
}

static uint64_t commit_checksum(const char *commit, size_t size, uint64_t salted)
{
    return hash_bytes(slice_skip((struct slice){commit, size}, 2 * (size_t)CHECKSUM_SIZE), salted);
}

/* The clock's offset and the time have 48 bits each. The time's lowest 16 lie above the offset, where format
 * 1 only repeated the offset's sign, and the rest where it had zeros. */
enum { OFFSET_BITS = 48, LOW_TIME_BITS = 16 };
#define OFFSET_MASK ((UINT64_C(1) << OFFSET_BITS) - 1)

static void unpack_clock(struct commit_header *header, uint64_t low, uint32_t high)
{
    header->clock_offset = (int64_t)(low << LOW_TIME_BITS) / (1 << LOW_TIME_BITS);
    header->time = high ? (int64_t)((uint64_t)high << LOW_TIME_BITS | low >> OFFSET_BITS) : 0;
}

void commit_seal(char *commit, const struct commit_header *header, uint64_t seed)
{
    uint64_t salted = salt(header->position, seed);
    char *at = wire_put_64(commit, salted) + CHECKSUM_SIZE;
    at = wire_put_64(wire_put_32(at, header->size), header->sequence);
    uint64_t time = (uint64_t)header->time;
    at = wire_put_64(wire_put_64(at, header->synced),
                     time << OFFSET_BITS | ((uint64_t)header->clock_offset & OFFSET_MASK));
    at = wire_put_64(at, header->checkpoint.location);
    wire_put_32(wire_put_32(wire_put_32(at, header->checkpoint.size), header->checkpoint.checksum),
                (uint32_t)(time >> LOW_TIME_BITS));
    wire_put_64(commit + CHECKSUM_SIZE, commit_checksum(commit, header->size, salted));
}

bool commit_starts_at(struct slice segment, uint64_t position, uint64_t seed)
{
    if (offset_of(position) + (size_t)COMMIT_HEADER_SIZE > segment.size) return false;
    uint64_t mark;
    memcpy(&mark, segment.data + offset_of(position), sizeof mark);
    return le64toh(mark) == salt(position, seed);
}

bool commit_find(struct slice segment, uint64_t position, uint64_t seed, struct commit_header *header)
{
    for (; offset_of(position) + (size_t)COMMIT_HEADER_SIZE <= segment.size; position += COMMIT_ALIGNMENT) {
        if (!commit_starts_at(segment, position, seed)) continue;
        struct slice rest = slice_skip(segment, offset_of(position));
        struct wire in = {.rest = slice_skip(rest, CHECKSUM_SIZE)};
        uint64_t checksum = wire_get_64(&in);
        uint32_t size = wire_get_32(&in);
        if (size < COMMIT_HEADER_SIZE || size > rest.size ||
            checksum != commit_checksum(rest.data, size, salt(position, seed)))
            continue;
        header->position = position;
        header->size = size;
        header->sequence = wire_get_64(&in);
        header->synced = wire_get_64(&in);
        uint64_t clock = wire_get_64(&in);
        header->checkpoint.location = wire_get_64(&in);
        header->checkpoint.size = wire_get_32(&in);
        header->checkpoint.checksum = wire_get_32(&in);
        unpack_clock(header, clock, wire_get_32(&in));
        return true;
    }
    return false;
}
