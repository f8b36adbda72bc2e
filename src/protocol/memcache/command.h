/* command.h: what the memcache commands share: reading a line's words, and the ways to answer. */
#ifndef PROTOCOL_MEMCACHE_COMMAND_H
#define PROTOCOL_MEMCACHE_COMMAND_H

#include "protocol/scan.h"

struct command_line {
    const char *at, *end; /* Of the words not yet read, without trailing spaces. */
    size_t size;          /* With its line ending. */
    struct slice after;   /* Whatever else has arrived. */
};

/* Adds the line's request. Returns the number of bytes that it spans, or 0 if it is not all there. */
typedef size_t command_fn(struct client *client, struct command_line *line);

command_fn memcache_set, memcache_other_storage;
command_fn memcache_get, memcache_gets, memcache_monitor, memcache_confirm;
command_fn memcache_delete, memcache_flush, memcache_flush_all, memcache_flush_expired,
    memcache_flush_all_expired, memcache_status, memcache_version, memcache_reload, memcache_quit,
    memcache_shutdown;
command_fn memcache_stats, memcache_dump_stats, memcache_dump_config;

/* The first byte of a request in memcached's binary protocol. */
#define BINARY_REQUEST_MAGIC '\x80'
/* Refuses such a request, and closes. Returns as a command does. */
COLD size_t memcache_refuse_binary(struct client *client, struct slice input);

/* libmemcached takes a server whose major version is 0 to be broken, so a memcached's number comes first. */
#define MEMCACHE_VERSION "1.4.0-saker-" SAKER_VERSION

/* The attribute that holds a message's flags in decimal, unless they are 0. */
#define FLAGS_ATTRIBUTE SLICE("saker.flags")

/* Flags are 32 bits. Java's clients write them signed, and the others unsigned. */
static inline bool flags_parse(struct slice word, int64_t *flags)
{
    return slice_to_int(word, flags) && *flags >= INT32_MIN && *flags <= UINT32_MAX;
}

/* Naming a queue in a set or a fetch creates it, and subscribes `a+b` to `a`. */
enum { MEMCACHE_NAMING = OP_CREATE | OP_SUBSCRIBE };

static inline bool has_words(const struct command_line *line)
{
    return line->at < line->end;
}

/* Returns what precedes the separator, or all if there is none, and steps over both. */
static inline struct slice next_piece(struct command_line *line, char separator)
{
    const char *start = line->at, *stop = scan_for(start, line->end, separator);
    line->at = stop + (stop < line->end);
    return (struct slice){start, (size_t)(stop - start)};
}

/* Words end at each single space, so two spaces have an empty word between them. */
static inline struct slice next_word(struct command_line *line)
{
    return next_piece(line, ' ');
}

#define NOT_A_NUMBER INT64_MIN
/* A signed 32-bit number, or NOT_A_NUMBER. */
COLD int64_t memcache_any_int32(struct slice word);

/* Reads the next word, and tells whether it was a signed 32-bit number. */
static inline bool next_int32(struct command_line *line, int64_t *value)
{
    enum { SAFE_DIGITS = 9 };
    uint64_t sum;
    const char *stop = scan_digits(line->at, &sum);
    if ((size_t)(stop - line->at - 1) < SAFE_DIGITS && (stop == line->end || *stop == ' ')) {
        line->at = stop == line->end ? stop : stop + 1;
        *value = (int64_t)sum;
        return true;
    }
    *value = memcache_any_int32(next_word(line));
    return *value != NOT_A_NUMBER;
}

/* Reads the remaining words, and tells whether one of them is `noreply`. */
static inline bool read_noreply(struct command_line *line)
{
    while (has_words(line))
        if (slice_equal(next_word(line), SLICE("noreply"))) return true;
    return false;
}

/* Whether a word of the line can be a queue's name. */
static inline bool is_queue_name(struct slice word)
{
    return word.size && scan_for(word.data, word.data + word.size, '/') == word.data + word.size;
}

/* The context of a request that is answered with one line. */
struct plain_reply {
    const char *text; /* With its CRLF. */
    bool no_reply;    /* The client does not read one, so an error must close the connection to be noticed. */
};

/* Adds a request with `op_count` operations, 0 or 1. It is answered with `reply` unless one fails. */
struct request *memcache_add_plain(struct client *client, struct plain_reply reply, size_t op_count);

/* Both log the cause and add a request that is answered with CLIENT_ERROR. The second also closes. */
COLD void memcache_add_error(struct client *client, const char *cause);
COLD void memcache_add_fatal_error(struct client *client, const char *cause);

/* Kestrel does not treat a missing queue, message or open read as a failure. */
static inline bool op_failed(const struct op *op)
{
    return op->status != OP_OK && op->status != OP_EMPTY && op->status != OP_NO_QUEUE &&
           op->status != OP_NO_MESSAGE && op->status != OP_NO_LEASE;
}

/* Logs the cause of a failed operation and writes its error line. It closes unless a retry may work. */
COLD void memcache_write_failure(struct client *client, const struct op *op, struct buffer *out);
/* Writes CLIENT_ERROR and closes, as Kestrel does for some commands when the server's mode forbids them. */
void memcache_write_barred(struct client *client, const struct op *op, struct buffer *out);

#endif
