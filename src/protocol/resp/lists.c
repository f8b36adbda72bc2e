/* lists.c: the list commands. They pass on the client's left or right; the store knows which is the head. */
#include <stdlib.h>

#include "protocol/resp/commands.h"

enum { TIMEOUT_TEXT_MAX = 64 };

static void write_bodies(const struct answer *answer, const struct op *op, struct buffer *out)
{
    (void)answer;
    size_t count = op->status == OP_OK ? op->found : 0;
    resp_add_array(out, count);
    for (size_t i = 0; i < count; i++) resp_add_bulk(out, op->messages[i].body);
}

HOT static void write_body(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (op->status == OP_OK && op->found)
        resp_add_bulk(out, op->messages[0].body);
    else
        resp_add_null(out, answer->resp3);
}

/* Writes a null array if nothing was popped, and returns whether it did. */
static bool write_null_if_empty(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (op->status == OP_OK) return false;
    resp_add_null_array(out, answer->resp3);
    return true;
}

static void write_popped_bodies(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (!write_null_if_empty(answer, op, out)) write_bodies(answer, op, out);
}

static void write_awaited_body(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (!write_null_if_empty(answer, op, out)) write_body(answer, op, out);
}

/* The key, then one message, or an array of them if a count was asked for. */
static void write_keyed(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (write_null_if_empty(answer, op, out)) return;
    resp_add_array(out, 2);
    resp_add_bulk(out, op->queue);
    (op->count ? write_bodies : write_body)(answer, op, out);
}

/* A pop with a count of 0 takes nothing, but its reply tells whether the list exists. */
static void write_popped_none(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (op->number)
        resp_add_array(out, 0);
    else
        resp_add_null_array(out, answer->resp3);
}

static bool read_end(struct call *call, size_t index, enum list_end *end)
{
    *end = call_word_is(call, index, "LEFT") ? END_LEFT : END_RIGHT;
    return *end == END_LEFT || call_word_is(call, index, "RIGHT") || call_syntax_error(call);
}

/* Seconds with an optional fraction, where 0 is for ever. */
static bool read_timeout(struct call *call, size_t index, int64_t *wait)
{
    struct slice word = call->words[index];
    char text[TIMEOUT_TEXT_MAX] = "", *end = NULL;
    if (word.size && word.size < sizeof text) memcpy(text, word.data, word.size);
    double ms = strtod(text, &end) * (double)SECOND_MS;
    if (text[0] <= ' ' || end != text + word.size || ms != ms)
        return call_error(call, "ERR timeout is not a float or out of range");
    if (ms < 0) return call_error(call, "ERR timeout is negative");
    if (ms >= (double)INT64_MAX) return call_error(call, "ERR timeout is out of range");
    if (call->in_transaction)
        *wait = 0;
    else if (ms == 0 || ms > (double)OP_TIME_MAX)
        *wait = OP_WAIT_FOREVER;
    else
        *wait = (int64_t)ms + ((double)(int64_t)ms < ms);
    return true;
}

/* One operation on the key that is the command's first argument. */
static struct op *add_op(struct call *call, enum op_kind kind, answer_fn *write)
{
    struct op *op = call_ops(call, 1, write);
    if (!op) return NULL;
    op->kind = (uint8_t)kind;
    op->queue = call->words[1];
    return op;
}

static void push(struct call *call, enum list_end end, enum op_flag flag)
{
    size_t count = call->count - 2;
    struct draft *drafts = client_alloc(call->client, count * sizeof *drafts);
    struct op *op = drafts ? add_op(call, OP_PUT, resp_write_number) : NULL;
    if (!op) return;
    for (size_t i = 0; i < count; i++) drafts[i] = (struct draft){.body = call->words[i + 2]};
    op->flags = (uint16_t)flag;
    op->count = (uint32_t)count;
    op->put.drafts = drafts;
    op->put.end = end;
}

HOT void run_lpush(struct call *call)
{
    push(call, END_LEFT, OP_TRANSIENT);
}

HOT void run_rpush(struct call *call)
{
    push(call, END_RIGHT, OP_TRANSIENT);
}

void run_lpushx(struct call *call)
{
    push(call, END_LEFT, OP_IF_READY);
}

void run_rpushx(struct call *call)
{
    push(call, END_RIGHT, OP_IF_READY);
}

/* `count` is 0 when the command has none. */
static struct op *add_take(struct call *call, enum list_end end, int64_t count, answer_fn *write)
{
    struct op *op = add_op(call, OP_TAKE, write);
    if (!op) return NULL;
    op->flags = OP_ALL_OR_NONE;
    op->count = (uint32_t)MIN(count, OP_COUNT_MAX);
    op->fetch.end = (uint8_t)end;
    return op;
}

static void pop(struct call *call, enum list_end end)
{
    int64_t count = 0;
    if (call->count == 2)
        add_take(call, end, 0, write_body);
    else if (call->count > 3)
        call_arity_error(call, end == END_LEFT ? "lpop" : "rpop");
    else if (!resp_to_int(call->words[2], &count) || count < 0)
        call_error(call, "ERR value is out of range, must be positive");
    else if (count == 0)
        add_op(call, OP_COUNT, write_popped_none);
    else
        add_take(call, end, count, write_popped_bodies);
}

HOT void run_lpop(struct call *call)
{
    pop(call, END_LEFT);
}

HOT void run_rpop(struct call *call)
{
    pop(call, END_RIGHT);
}

/* Pops from the first of `keys` that has a message. */
static void pop_any(struct call *call, const struct slice *keys, size_t key_count, enum list_end end,
                    int64_t count, int64_t wait)
{
    /* What the words point to lasts, but the array of them does not. */
    struct slice *others = key_count > 1 ? client_alloc(call->client, (key_count - 1) * sizeof *keys) : NULL;
    struct op *op = others || key_count == 1 ? add_take(call, end, count, write_keyed) : NULL;
    if (!op) return;
    if (others) memcpy(others, keys + 1, (key_count - 1) * sizeof *keys);
    op->queue = keys[0];
    op->fetch.others = others;
    op->fetch.other_count = (uint32_t)(key_count - 1);
    op->fetch.wait = wait;
}

static void blocking_pop(struct call *call, enum list_end end)
{
    int64_t wait = 0;
    if (read_timeout(call, call->count - 1, &wait))
        pop_any(call, call->words + 1, call->count - 2, end, 0, wait);
}

void run_blpop(struct call *call)
{
    blocking_pop(call, END_LEFT);
}

void run_brpop(struct call *call)
{
    blocking_pop(call, END_RIGHT);
}

/* From the word at `first`: numkeys key... LEFT|RIGHT [COUNT count] */
static void multiple_pop(struct call *call, size_t first, int64_t wait)
{
    int64_t key_count = 0, count = 1;
    if (!resp_to_int(call->words[first], &key_count) || key_count < 1) {
        call_error(call, "ERR numkeys should be greater than 0");
        return;
    }
    size_t end_at = first + 1 + (size_t)key_count;
    bool counted = end_at + 3 == call->count && call_word_is(call, end_at + 1, "COUNT");
    enum list_end end = END_ANY;
    if (!counted && end_at + 1 != call->count)
        call_syntax_error(call);
    else if (!read_end(call, end_at, &end))
        return;
    else if (counted && (!resp_to_int(call->words[end_at + 2], &count) || count < 1))
        call_error(call, "ERR count should be greater than 0");
    else
        pop_any(call, call->words + first + 1, (size_t)key_count, end, count, wait);
}

void run_lmpop(struct call *call)
{
    multiple_pop(call, 1, 0);
}

void run_blmpop(struct call *call)
{
    int64_t wait = 0;
    if (read_timeout(call, 1, &wait)) multiple_pop(call, 2, wait);
}

static void move(struct call *call, enum list_end from, enum list_end to, bool blocking)
{
    int64_t wait = 0;
    if (blocking && !read_timeout(call, call->count - 1, &wait)) return;
    struct op *op = add_op(call, OP_MOVE, wait ? write_awaited_body : write_body);
    if (!op) return;
    op->flags = OP_TRANSIENT;
    op->fetch.wait = wait;
    op->fetch.end = (uint8_t)from;
    op->fetch.target = call->words[2];
    op->fetch.target_end = (uint8_t)to;
}

static void move_between_named_ends(struct call *call, bool blocking)
{
    enum list_end from = END_ANY, to = END_ANY;
    if (read_end(call, 3, &from) && read_end(call, 4, &to)) move(call, from, to, blocking);
}

void run_lmove(struct call *call)
{
    move_between_named_ends(call, false);
}

void run_blmove(struct call *call)
{
    move_between_named_ends(call, true);
}

void run_rpoplpush(struct call *call)
{
    move(call, END_RIGHT, END_LEFT, false);
}

void run_brpoplpush(struct call *call)
{
    move(call, END_RIGHT, END_LEFT, true);
}

void run_llen(struct call *call)
{
    add_op(call, OP_COUNT, resp_write_number);
}

static void range(struct call *call, enum op_kind kind, size_t stop_at, answer_fn *write)
{
    int64_t start = 0, stop = 0;
    if (!call_int(call, 2, &start) || !call_int(call, stop_at, &stop)) return;
    struct op *op = add_op(call, kind, write);
    if (!op) return;
    op->range.start = start;
    op->range.stop = stop;
}

void run_lrange(struct call *call)
{
    range(call, OP_RANGE, 3, write_bodies);
}

void run_lindex(struct call *call)
{
    range(call, OP_RANGE, 2, write_body);
}

void run_ltrim(struct call *call)
{
    call->answer->text = SLICE("+OK\r\n");
    range(call, OP_TRIM, 3, resp_write_text);
}

void run_lrem(struct call *call)
{
    int64_t limit = 0;
    struct op *op = call_int(call, 2, &limit) ? add_op(call, OP_REMOVE_EQUAL, resp_write_number) : NULL;
    if (!op) return;
    op->equal.body = call->words[3];
    op->equal.limit = MAX(limit, -INT64_MAX);
}

static void write_index(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (op->found > answer->skipped)
        resp_add_int(out, op->indexes[answer->skipped]);
    else
        resp_add_null(out, answer->resp3);
}

static void write_indexes(const struct answer *answer, const struct op *op, struct buffer *out)
{
    resp_add_array(out, op->found - MIN(answer->skipped, op->found));
    for (size_t i = answer->skipped; i < op->found; i++) resp_add_int(out, op->indexes[i]);
}

static bool read_rank(struct call *call, size_t index, int64_t *rank)
{
    if (!call_int(call, index, rank)) return false;
    if (*rank == INT64_MIN)
        return call_error(call, "ERR value is out of range, value must between -9223372036854775807 and "
                                "9223372036854775807");
    return *rank != 0 ||
           call_error(call, "ERR RANK can't be zero: use 1 to start from the first match, 2 from "
                            "the second ... or use negative to start from the end of the list");
}

static bool read_bound(struct call *call, size_t index, const char *name, int64_t *bound)
{
    return (resp_to_int(call->words[index], bound) && *bound >= 0) ||
           call_error(call, "ERR %s can't be negative", name);
}

struct position_options {
    int64_t rank, most_compared;
    int64_t count; /* 0 for all, and -1 if there is no such option. */
};

static bool read_position_option(struct call *call, size_t index, struct position_options *options)
{
    if (index + 1 == call->count) return call_syntax_error(call);
    if (call_word_is(call, index, "RANK")) return read_rank(call, index + 1, &options->rank);
    if (call_word_is(call, index, "COUNT")) return read_bound(call, index + 1, "COUNT", &options->count);
    if (call_word_is(call, index, "MAXLEN"))
        return read_bound(call, index + 1, "MAXLEN", &options->most_compared);
    return call_syntax_error(call);
}

/* LPOS key element [RANK rank] [COUNT count] [MAXLEN length] */
void run_lpos(struct call *call)
{
    struct position_options options = {.rank = 1, .count = -1};
    for (size_t i = 3; i < call->count; i += 2)
        if (!read_position_option(call, i, &options)) return;
    int64_t skipped = llabs(options.rank) - 1, wanted = options.count ? llabs(options.count) : INT64_MAX;
    int64_t most = skipped + MIN(wanted, INT64_MAX - skipped);
    call->answer->skipped = (uint64_t)skipped;
    struct op *op = add_op(call, OP_FIND_EQUAL, options.count < 0 ? write_index : write_indexes);
    if (!op) return;
    op->equal.body = call->words[2];
    op->equal.limit = options.rank < 0 ? -most : most;
    op->equal.most_compared = options.most_compared;
}
