/* keys.c: the commands on keys as such. A key exists while its queue has a ready message. */
#include "protocol/resp/commands.h"
#include "protocol/resp/glob.h"

enum {
    LISTING_MAX = 100000, /* Queues that one command looks at. */
    SCAN_DEFAULT = 10,
    PATTERN_MAX = 1024,
};

static void write_keys_found(const struct answer *answer, const struct op *ops, struct buffer *out)
{
    int64_t found = 0;
    for (size_t i = 0; i < answer->op_count; i++) found += ops[i].number > 0;
    resp_add_int(out, found);
}

static void on_each_key(struct call *call, enum op_kind kind, unsigned flags, answer_fn *write)
{
    size_t count = call->count - 1;
    struct op *ops = call_ops(call, count, write);
    for (size_t i = 0; ops && i < count; i++) {
        ops[i].kind = (uint8_t)kind;
        ops[i].flags = (uint16_t)(flags | (i + 1 < count ? OP_CHAINED : 0));
        ops[i].queue = call->words[i + 1];
    }
}

/* DEL flushes the queue rather than deleting it, as a Redis client knows nothing of its settings or of other
 * clients' leases. */
void run_del(struct call *call)
{
    on_each_key(call, OP_FLUSH, OP_IF_READY, write_keys_found);
}

void run_exists(struct call *call)
{
    on_each_key(call, OP_COUNT, 0, write_keys_found);
}

static void write_type(const struct answer *answer, const struct op *op, struct buffer *out)
{
    (void)answer;
    buffer_add(out, op->number ? SLICE("+list\r\n") : SLICE("+none\r\n"));
}

void run_type(struct call *call)
{
    on_each_key(call, OP_COUNT, 0, write_type);
}

void run_flushdb(struct call *call)
{
    if (call->count > 2 ||
        (call->count == 2 && !call_word_is(call, 1, "SYNC") && !call_word_is(call, 1, "ASYNC"))) {
        call_syntax_error(call);
        return;
    }
    call->answer->text = SLICE("+OK\r\n");
    struct op *op = call_ops(call, 1, resp_write_text);
    if (!op) return;
    op->kind = OP_FLUSH;
    op->flags = OP_ALL_QUEUES;
}

/* Counts the listed keys that match the pattern in `answer->text`, and with `out` writes them. */
static size_t each_match(const struct answer *answer, const struct op *op, struct buffer *out)
{
    size_t count = 0;
    for (const struct queue_stats *queue = op->queues; queue != op->queues + op->found; queue++) {
        if (!queue->ready || !glob_match(answer->text, queue->name)) continue;
        if (out) resp_add_bulk(out, queue->name);
        count++;
    }
    return count;
}

static void write_matches(const struct answer *answer, const struct op *op, struct buffer *out)
{
    resp_add_array(out, op->found ? each_match(answer, op, NULL) : 0);
    if (op->found) each_match(answer, op, out);
}

static bool write_error_if_truncated(const struct op *op, struct buffer *out)
{
    if (op->number) resp_add_error(out, "ERR", SLICE("there are too many queues for one reply: use SCAN"));
    return op->number;
}

static void write_keys(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (!write_error_if_truncated(op, out)) write_matches(answer, op, out);
}

static void write_key_count(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (!write_error_if_truncated(op, out))
        resp_add_int(out, op->found ? (int64_t)each_match(answer, op, NULL) : 0);
}

static void write_scan(const struct answer *answer, const struct op *op, struct buffer *out)
{
    resp_add_array(out, 2);
    resp_add_bulk_number(out, op->number);
    write_matches(answer, op, out);
}

static void list(struct call *call, struct slice pattern, int64_t cursor, int64_t count, answer_fn *write)
{
    if (pattern.size > PATTERN_MAX) {
        call_error(call, "ERR a pattern is at most %d bytes", PATTERN_MAX);
        return;
    }
    call->answer->text = pattern;
    struct op *op = call_ops(call, 1, write);
    if (!op) return;
    op->kind = OP_LIST;
    op->queue = glob_prefix(pattern);
    op->cursor = cursor;
    op->count = (uint32_t)MIN(count, LISTING_MAX);
}

void run_keys(struct call *call)
{
    list(call, call->words[1], 0, LISTING_MAX, write_keys);
}

void run_dbsize(struct call *call)
{
    list(call, SLICE("*"), 0, LISTING_MAX, write_key_count);
}

void run_scan(struct call *call)
{
    int64_t cursor = 0, count = SCAN_DEFAULT;
    if (!slice_to_int(call->words[1], &cursor) || cursor < 0) {
        call_error(call, "ERR invalid cursor");
        return;
    }
    struct slice pattern = SLICE("*");
    bool lists = true;
    for (size_t i = 2; i < call->count; i += 2) {
        bool valid = i + 1 < call->count;
        if (valid && call_word_is(call, i, "MATCH"))
            pattern = call->words[i + 1];
        else if (valid && call_word_is(call, i, "TYPE"))
            lists = call_word_is(call, i + 1, "list");
        else if (!valid || !call_word_is(call, i, "COUNT"))
            valid = false;
        else if (!call_int(call, i + 1, &count))
            return;
        if (valid && count >= 1) continue;
        call_syntax_error(call);
        return;
    }
    if (lists)
        list(call, pattern, cursor, count, write_scan);
    else
        call_reply(call, SLICE("*2\r\n$1\r\n0\r\n*0\r\n"));
}
