/* parser.h: cuts a client's bytes into commands, be they arrays of bulk strings or inline text.
 * The cost is linear in a command's size, however many pieces it arrives in. */
#ifndef PROTOCOL_RESP_PARSER_H
#define PROTOCOL_RESP_PARSER_H

#include "base/slice.h"

struct resp_limits {
    size_t words; /* In one command. */
    size_t word;  /* Bytes in one of them. */
};

/* What is remembered between pieces of input. All zeros is a fresh parser. */
struct resp_parser {
    uint32_t scanned; /* Bytes of a partial command that have been checked. */
    uint32_t missing; /* Its words still to come. */
    bool skipping;    /* It is too large, and is being passed over. */
};

enum resp_outcome {
    RESP_WHOLE,     /* A command of `size` bytes and `count` words, which is 0 for a blank line. */
    RESP_PARTIAL,   /* Call again with the same bytes, once there are at least `size`. */
    RESP_OVERSIZED, /* The command passes a limit: drop `size` bytes, and the rest of it will be skipped. */
    RESP_SKIPPED,   /* Drop `size` bytes, which need not have arrived yet. */
    RESP_MALFORMED, /* The framing is broken, for the reason in `problem`. */
};

struct resp_command {
    /* Given: where to put the words. If `count` comes out above `room`, the input has not been touched, and
     * the same call with more room gives them all. */
    struct slice *words;
    size_t room;

    size_t count, size;
    const char *problem;
};

/* Reads from the start of `input`, which is a connection's, with its padding. Words point into it; the
 * escapes of an inline command are undone in place. */
enum resp_outcome resp_parse(struct resp_parser *parser, char *input, size_t size, struct resp_limits limits,
                             struct resp_command *command);

/* An integer as Redis reads it: no plus sign, padding or leading zero. */
bool resp_to_int(struct slice text, int64_t *value);

#endif
