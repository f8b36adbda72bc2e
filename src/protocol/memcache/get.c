/* get.c: the commands that hand messages out and settle open reads: get, monitor and confirm. */
#include <inttypes.h>
#include <stdlib.h>

#include "protocol/memcache/command.h"
#include "queue/attributes.h"

enum { MONITOR_BATCH = 100 };

enum get_option { GET_OPEN = 1, GET_CLOSE = 2, GET_ABORT = 4, GET_PEEK = 8 };

struct get {
    struct slice queue;
    unsigned options;
    int64_t wait;
    bool wants_cas;
};

struct monitor {
    struct slice queue;
    int64_t duration_ms;
    int64_t deadline_ms; /* Set in its first round, which earlier requests may delay. */
    int64_t wanted;
};

/* Any protocol can set the attribute, so what is not a valid number counts as 0. */
static int64_t flags_of(const struct message *message)
{
    int64_t flags;
    return flags_parse(attributes_find(message->attributes, FLAGS_ATTRIBUTE), &flags) ? flags : 0;
}

/* With flags, and for `gets` a cas value: the id without its sign, which is still unique. */
static NOINLINE void write_full_item(struct buffer *out, struct slice queue, const struct message *message,
                                     bool with_cas)
{
    buffer_printf(out, "VALUE %.*s %" PRId64 " %zu", SLICE_ARGS(queue), flags_of(message),
                  message->body.size);
    if (with_cas) buffer_printf(out, " %lld", llabs(message->receipt.id));
    buffer_add(out, SLICE("\r\n"));
    buffer_add(out, message->body);
    buffer_add(out, SLICE("\r\nEND\r\n"));
}

static inline void write_item(struct buffer *out, struct slice queue, const struct message *message,
                              bool with_cas)
{
    if (message->attributes.size || with_cas) {
        write_full_item(out, queue, message, with_cas);
        return;
    }
    struct slice body = message->body;
    char *at = buffer_reserve(out, sizeof "VALUE  0 \r\n\r\nEND\r\n" + DECIMAL_ROOM + queue.size + body.size);
    if (!at) return;
    at = put_slice(put_slice(at, SLICE("VALUE ")), queue);
    at = put_decimal(put_slice(at, SLICE(" 0 ")), body.size);
    at = put_slice(put_slice(at, SLICE("\r\n")), body);
    buffer_commit(out, put_slice(at, SLICE("\r\nEND\r\n")));
}

/* The operations are a close or an abort, a fetch, or a close and then a fetch. The request's context is
 * the get's `wants_cas`. */
static void reply_get(struct client *client, struct request *request, const struct op *ops,
                      struct buffer *out)
{
    const struct op *last = &ops[request->op_count - 1];
    if (op_failed(ops) || op_failed(last)) {
        memcache_write_failure(client, op_failed(ops) ? ops : last, out);
        /* If the fetch succeeded, its message will not be sent. Closing the connection returns it to the
         * queue. */
        if (last->status == OP_OK) client_close(client);
    } else if (last->status == OP_OK && last->found) {
        write_item(out, last->queue, last->messages, *REQUEST_CONTEXT(request, bool));
    } else {
        buffer_add(out, SLICE("END\r\n"));
    }
}

/* Reads the options after the queue's name. On failure it has already added the error reply. */
static bool read_options(struct client *client, struct command_line *key, struct get *get)
{
    while (has_words(key)) {
        struct slice option = next_piece(key, '/');
        if (slice_equal(option, SLICE("open"))) {
            get->options |= GET_OPEN;
        } else if (slice_equal(option, SLICE("close"))) {
            get->options |= GET_CLOSE;
        } else if (slice_equal(option, SLICE("abort"))) {
            get->options |= GET_ABORT;
        } else if (slice_equal(option, SLICE("peek"))) {
            get->options |= GET_PEEK;
        } else if (slice_starts_with(option, SLICE("t="))) {
            struct command_line number = {.at = option.data + 2, .end = option.data + option.size};
            if (next_int32(&number, &get->wait)) continue;
            memcache_add_fatal_error(client, "t= takes a 32-bit number of milliseconds");
            return false;
        } else if (option.size) {
            memcache_add_error(client, "unknown get option: use t=, open, close, abort or peek");
            return false;
        }
    }
    if (get->options & (GET_ABORT | GET_PEEK) && get->options != GET_ABORT && get->options != GET_PEEK) {
        memcache_add_fatal_error(client, "abort and peek go with no other option than t=");
        return false;
    }
    return true;
}

static void add_get(struct client *client, const struct get *get)
{
    bool settles = get->options & (GET_CLOSE | GET_ABORT);
    bool fetches = !settles || get->options & GET_OPEN;
    struct request *request = request_add(client, reply_get, (size_t)settles + fetches);
    if (!request) return;
    if (get->wants_cas) *REQUEST_CONTEXT(request, bool) = true;
    struct op *op = request_ops(client, request);
    if (settles) {
        op->kind = get->options & GET_CLOSE ? OP_CLOSE : OP_ABORT;
        op->queue = get->queue;
        op++;
    }
    if (fetches) {
        op->kind = get->options & GET_OPEN ? OP_OPEN : get->options & GET_PEEK ? OP_PEEK : OP_TAKE;
        op->flags = MEMCACHE_NAMING | (op->kind == OP_TAKE ? OP_NOTHING_OPEN : 0);
        op->queue = get->queue;
        op->fetch.wait = MAX(get->wait, 0);
    }
}

static size_t parse_get(struct client *client, struct command_line *line, bool wants_cas)
{
    struct command_line key = {.at = line->at, .end = scan_for(line->at, line->end, ' ')};
    struct get get = {.queue = next_piece(&key, '/'), .wants_cas = wants_cas};
    if (!get.queue.size)
        memcache_add_fatal_error(client, "a get needs a queue's name before its options");
    else if (read_options(client, &key, &get))
        add_get(client, &get);
    return line->size;
}

HOT size_t memcache_get(struct client *client, struct command_line *line)
{
    return parse_get(client, line, false);
}

size_t memcache_gets(struct client *client, struct command_line *line)
{
    return parse_get(client, line, true);
}

static void fill_monitor_op(struct op *op, const struct monitor *monitor, int64_t wait)
{
    op->kind = OP_OPEN;
    op->flags = MEMCACHE_NAMING;
    op->queue = monitor->queue;
    op->count = (uint32_t)MIN(monitor->wanted, MONITOR_BATCH);
    op->fetch.wait = wait;
}

static void reply_monitor(struct client *client, struct request *request, const struct op *op,
                          struct buffer *out)
{
    if (op->status == OP_BARRED) {
        memcache_write_barred(client, op, out);
        return;
    }
    if (op_failed(op) && op->status != OP_TOO_MANY_OPEN) {
        memcache_write_failure(client, op, out);
        return;
    }
    struct monitor *monitor = REQUEST_CONTEXT(request, struct monitor);
    int64_t now_ms = clock_monotonic_ms();
    bool first_round = !monitor->deadline_ms;
    if (first_round) monitor->deadline_ms = now_ms + monitor->duration_ms;

    for (uint32_t i = 0; op->status == OP_OK && i < op->found; i++, monitor->wanted--)
        write_item(out, monitor->queue, &op->messages[i], false);

    bool more_may_come = op->status == OP_OK || (op->status == OP_EMPTY && first_round);
    if (!more_may_come || monitor->wanted <= 0 || now_ms >= monitor->deadline_ms ||
        client_is_ending(client)) {
        buffer_add(out, SLICE("END\r\n"));
        return;
    }
    struct op *next = request_continue(client, request, 1);
    if (next) fill_monitor_op(next, monitor, monitor->deadline_ms - now_ms);
}

size_t memcache_monitor(struct client *client, struct command_line *line)
{
    struct monitor monitor = {.queue = next_word(line), .wanted = INT32_MAX};
    int64_t seconds;
    if (!is_queue_name(monitor.queue) || !next_int32(line, &seconds) ||
        (has_words(line) && !next_int32(line, &monitor.wanted))) {
        memcache_add_fatal_error(client, "expected: monitor QUEUE SECONDS [MOST]");
        return line->size;
    }
    monitor.duration_ms = seconds * SECOND_MS;
    bool fetches = seconds > 0 && monitor.wanted > 0;
    struct request *request = fetches
                                  ? request_add(client, reply_monitor, 1)
                                  : memcache_add_plain(client, (struct plain_reply){.text = "END\r\n"}, 1);
    if (!request) return 0;
    struct op *op = request_ops(client, request);
    if (fetches) {
        *REQUEST_CONTEXT(request, struct monitor) = monitor;
        fill_monitor_op(op, &monitor, 0);
        client_barrier(client);
    } else {
        *op = (struct op){.kind = OP_COUNT, .flags = MEMCACHE_NAMING, .queue = monitor.queue};
    }
    return line->size;
}

static void reply_confirm(struct client *client, struct request *request, const struct op *op,
                          struct buffer *out)
{
    (void)request;
    if (op_failed(op))
        memcache_write_failure(client, op, out);
    else
        buffer_add(out, op->status == OP_OK ? SLICE("END\r\n") : SLICE("ERROR\r\n"));
}

size_t memcache_confirm(struct client *client, struct command_line *line)
{
    struct slice queue = next_word(line);
    int64_t count;
    if (!has_words(line)) {
        memcache_add_error(client, "expected: confirm QUEUE COUNT");
    } else if (!next_int32(line, &count)) {
        memcache_add_fatal_error(client, "confirm takes a 32-bit count");
    } else if (count <= 0 || count > OP_COUNT_MAX) {
        memcache_add_plain(client, (struct plain_reply){.text = "ERROR\r\n"}, 0);
    } else {
        struct request *request = request_add(client, reply_confirm, 1);
        if (!request) return 0;
        *request_ops(client, request) =
            (struct op){.kind = OP_CLOSE, .queue = queue, .count = (uint32_t)count};
    }
    return line->size;
}
