/* call.h: one Redis command while it is turned into operations, and the description of its reply.
 *
 * A command's function runs while the input is parsed, or at EXEC if it was queued. It either gives its reply
 * outright, or adds operations and names the function that will write their results. */
#ifndef PROTOCOL_RESP_CALL_H
#define PROTOCOL_RESP_CALL_H

#include "connection/protocol.h"
#include "protocol/resp/encode.h"
#include "protocol/resp/parser.h"

/* A connection's state. */
struct resp_state {
    struct resp_parser parser;
    bool resp3;
    bool other_database;
    struct transaction *transaction; /* Between MULTI and its end. */
    char *name;
};

struct answer;
/* Called only if every one of the operations ended in OP_OK or OP_EMPTY. */
typedef void answer_fn(const struct answer *answer, const struct op *ops, struct buffer *out);

struct answer {
    answer_fn *write;
    union {
        struct slice text;
        uint64_t skipped; /* Of LPOS: the matches before its rank. */
        struct {
            const struct answer *parts; /* Of EXEC. */
            size_t part_count;
        };
    };
    uint32_t op_count;
    bool resp3;
};

struct call {
    struct client *client;
    struct resp_state *state;
    struct answer *answer;
    const struct slice *words; /* The name first. Their bytes, but not this array, last until the answer. */
    size_t count;
    bool in_transaction; /* Run by EXEC, so it never waits. */
};

/* Adds `count` zeroed operations, or returns NULL when out of memory. Call it once, and last: it may move
 * `call->answer`. */
static inline struct op *call_ops(struct call *call, size_t count, answer_fn *write)
{
    call->answer->write = write;
    call->answer->op_count = (uint32_t)count;
    return request_add_ops(call->client, count);
}

/* Writes the answer's `text` unchanged. */
answer_fn resp_write_text;

/* `reply` is encoded, and lasts until it is sent. */
static inline void call_reply(struct call *call, struct slice reply)
{
    call->answer->write = resp_write_text;
    call->answer->text = reply;
}

static inline void call_ok(struct call *call)
{
    call_reply(call, SLICE("+OK\r\n"));
}

/* Replies with a copy of the buffer, and frees it. */
void call_reply_buffer(struct call *call, struct buffer *reply);
/* The text starts with the error's code. Returns false, so that a check can end in it. */
COLD PRINTF_LIKE(2, 3) bool call_error(struct call *call, const char *format, ...);
COLD bool call_syntax_error(struct call *call);
COLD bool call_arity_error(struct call *call, const char *name);
/* The two arguments with which "%.*s" quotes a word in an error. */
#define CALL_QUOTE(call, index) SLICE_ARGS(slice_prefix((call)->words[index], 128))
/* Reads a word as an integer, or replies with an error. */
bool call_int(struct call *call, size_t index, int64_t *value);

static inline bool call_word_is(const struct call *call, size_t index, const char *keyword)
{
    return slice_equal_nocase(call->words[index], slice_of(keyword));
}

/* What to tell a client that is found to be Celery, or NULL if the word is none of Celery's. */
const char *celery_advice(struct slice word);

COLD void resp_write_failure(const struct op *op, struct buffer *out);

static inline void answer_write(const struct answer *answer, const struct op *ops, struct buffer *out)
{
    for (const struct op *op = ops, *end = ops + answer->op_count; op < end; op++) {
        if (op->status == OP_OK || op->status == OP_EMPTY) continue;
        resp_write_failure(op, out);
        return;
    }
    answer->write(answer, ops, out);
}

/* Writes one operation's `number` as an integer. */
answer_fn resp_write_number;

#endif
