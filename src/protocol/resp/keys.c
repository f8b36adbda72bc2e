/* keys.c: the commands on keys as such. A key exists while its queue has a ready message. */
#include "protocol/long_reply.h"
#include "protocol/resp/commands.h"
#include "protocol/resp/glob.h"

enum {
    KEYS_MAX = 100000, /* In one reply. */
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
    client_barrier(call->client); /* So that a pipeline of them lets others in between. */
    struct op *op = call_ops(call, 1, resp_write_text);
    if (!op) return;
    op->kind = OP_FLUSH;
    op->flags = OP_ALL_QUEUES;
}

/* Counts the listed keys that match the pattern, and with `out` writes them. */
static size_t each_match(struct slice pattern, const struct op *op, struct buffer *out)
{
    size_t count = 0;
    for (size_t i = 0; i < op->found; i++) {
        const struct queue_stats *queue = &op->queues[i];
        if (!queue->ready || !glob_match(pattern, queue->name)) continue;
        if (out) resp_add_bulk(out, queue->name);
        count++;
    }
    return count;
}

static void write_matches(const struct answer *answer, const struct op *op, struct buffer *out)
{
    resp_add_array(out, each_match(answer->text, op, NULL));
    each_match(answer->text, op, out);
}

static void write_too_many(struct buffer *out)
{
    resp_add_error(out, "ERR", SLICE("there are too many queues for one reply: use SCAN"));
}

/* In a transaction, KEYS and DBSIZE have only one round. */
static void write_keys(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (op->number)
        write_too_many(out);
    else
        write_matches(answer, op, out);
}

static void write_key_count(const struct answer *answer, const struct op *op, struct buffer *out)
{
    if (op->number)
        write_too_many(out);
    else
        resp_add_int(out, (int64_t)each_match(answer->text, op, NULL));
}

static void write_scan(const struct answer *answer, const struct op *op, struct buffer *out)
{
    resp_add_array(out, 2);
    resp_add_bulk_number(out, op->number);
    write_matches(answer, op, out);
}

static struct op list_op(struct slice pattern, int64_t cursor, int64_t count)
{
    return (struct op){.kind = OP_LIST,
                       .flags = OP_NO_TOTALS,
                       .queue = glob_prefix(pattern),
                       .count = (uint32_t)count,
                       .cursor = cursor};
}

static bool list(struct call *call, struct slice pattern, int64_t cursor, int64_t count, answer_fn *write)
{
    if (pattern.size > PATTERN_MAX) return call_error(call, "ERR a pattern is at most %d bytes", PATTERN_MAX);
    call->answer->text = pattern;
    client_barrier(call->client);
    struct op *op = call_ops(call, 1, write);
    if (op) *op = list_op(pattern, cursor, count);
    return op;
}

/* KEYS or DBSIZE outside a transaction, from round to round. */
struct search {
    struct slice pattern;
    bool wants_names;
    size_t count;
    struct long_reply names;
};

static void reply_search(struct client *client, struct request *request, const struct op *op,
                         struct buffer *out)
{
    struct search *search = *REQUEST_CONTEXT(request, struct search *);
    if (op->status != OP_OK) {
        resp_write_failure(op, out);
        return;
    }
    struct buffer names = {0};
    search->count += each_match(search->pattern, op, search->wants_names ? &names : NULL);
    long_reply_add(client, &search->names, &names);
    if (search->wants_names && search->count > KEYS_MAX) {
        write_too_many(out);
    } else if (op->number) {
        struct op *next = request_continue(client, request, 1);
        if (next) *next = list_op(search->pattern, op->number, QUEUES_A_ROUND);
    } else if (search->wants_names) {
        resp_add_array(out, search->count);
        long_reply_send(client, request, search->names, out);
    } else {
        resp_add_int(out, (int64_t)search->count);
    }
}

static void search_all(struct call *call, struct slice pattern, bool wants_names)
{
    int64_t count = call->in_transaction ? QUEUES_AT_ONCE + 1 : QUEUES_A_ROUND;
    if (!list(call, pattern, 0, count, wants_names ? write_keys : write_key_count) || call->in_transaction)
        return;
    struct search *search = client_alloc(call->client, sizeof *search);
    if (!search) return;
    *search = (struct search){.pattern = pattern, .wants_names = wants_names};
    struct request *request = client_newest(call->client);
    request->reply = reply_search;
    *REQUEST_CONTEXT(request, struct search *) = search;
}

void run_keys(struct call *call)
{
    search_all(call, call->words[1], true);
}

void run_dbsize(struct call *call)
{
    search_all(call, SLICE("*"), false);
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
        list(call, pattern, cursor, MIN(count, QUEUES_AT_ONCE), write_scan);
    else
        call_reply(call, SLICE("*2\r\n$1\r\n0\r\n*0\r\n"));
}
