/* queues.c: listing queues, and operations on a whole queue. */
#include "protocol/http/native/native.h"

#define ADD_FIELD(out, from, field) json_add_int_member(out, #field, (from)->field)

void native_on_queue(struct http_call *call, const struct native_args *args)
{
    http_add_op(call, args->kind, args->name);
}

void native_flush(struct http_call *call, const struct native_args *args)
{
    bool by_group = native_given(args, PARAM_GROUP), by_source = native_given(args, PARAM_SOURCE);
    struct op *op = http_add_op(call, by_group || by_source ? OP_FLUSH_GROUP : OP_FLUSH, args->name);
    if (!op) return;
    op->group.name = native_text(args, PARAM_GROUP);
    op->group.source = native_text(args, PARAM_SOURCE);
    if (native_number(args, PARAM_LEASED, false)) op->flags = OP_LEASED_TOO;
    if (by_source && (by_group || !op->group.source.size))
        native_invalid(call, "source must name a queue, and cannot be given with group");
}

void native_count_matching(struct http_call *call, const struct native_args *args)
{
    struct op *op = http_add_op(call, OP_COUNT, args->name);
    uint32_t deliveries = 0;
    if (!op || !native_count(call, args, PARAM_MIN_DELIVERIES, INT32_MAX, &deliveries)) return;
    op->matching.min_deliveries = deliveries;
    op->matching.older_than = native_number(args, PARAM_OLDER_THAN, 0);
    if (!op->matching.older_than && !deliveries)
        native_invalid(call,
                       "give older_than, above 0, or min_deliveries: the queue's own path has its depths");
}

void native_reply_count(struct client *client, struct request *request, const struct op *op,
                        struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    json_add_int_member(out, "count", op->number);
    native_close(out, request, mark);
}

static void add_counters(struct buffer *out, const struct queue_counters *counters)
{
    buffer_add(out, SLICE(",\"counters\":{"));
    ADD_FIELD(out, counters, puts);
    ADD_FIELD(out, counters, put_bytes);
    ADD_FIELD(out, counters, takes);
    ADD_FIELD(out, counters, leases);
    ADD_FIELD(out, counters, confirms);
    ADD_FIELD(out, counters, releases);
    ADD_FIELD(out, counters, expired);
    ADD_FIELD(out, counters, discarded);
    ADD_FIELD(out, counters, dead_lettered);
    ADD_FIELD(out, counters, flushes);
    ADD_FIELD(out, counters, removed);
    ADD_FIELD(out, counters, moved_in);
    ADD_FIELD(out, counters, moved_out);
    ADD_FIELD(out, counters, passed_on);
    buffer_add_char(out, '}');
}

static void add_queue_members(struct buffer *out, const struct queue_stats *queue)
{
    json_add_string_member(out, "name", queue->name);
    ADD_FIELD(out, queue, ready);
    ADD_FIELD(out, queue, delayed);
    ADD_FIELD(out, queue, leased);
    ADD_FIELD(out, queue, dead);
    ADD_FIELD(out, queue, waiters);
    ADD_FIELD(out, queue, bytes);
    ADD_FIELD(out, queue, ready_bytes);
    ADD_FIELD(out, queue, memory_bytes);
    json_add_int_member(out, "oldest_age_ms", queue->oldest_age);
    json_add_int_member(out, "last_wait_ms", queue->last_wait);
    ADD_FIELD(out, queue, max_items);
    ADD_FIELD(out, queue, created_at);
    json_add_bool_member(out, "paused", queue->paused);
    if (queue->alias) json_add_bool_member(out, "alias", true);
    if (queue->full) json_add_bool_member(out, "full", true);
    if (queue->capped) json_add_bool_member(out, "capped", true);
    if (queue->in_settings_file) json_add_bool_member(out, "in_settings_file", true);
    if (queue->schedules) ADD_FIELD(out, queue, schedules);
    if (queue->from_others) json_add_int_member(out, "dead_from_others", queue->from_others);
    if (queue->rate) native_add_rate(out, queue->rate);
    if (queue->children.size) json_add_string_member(out, "feeds", queue->children);
    if (queue->dead_letter_queue.size)
        json_add_string_member(out, "dead_letter_queue", queue->dead_letter_queue);
    add_counters(out, &queue->counters);
}

void native_reply_queue(struct client *client, struct request *request, const struct op *op,
                        struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    add_queue_members(out, op->queues);
    native_close(out, request, mark);
}

static void add_totals(struct buffer *out, const struct store_totals *totals)
{
    buffer_add(out, SLICE(",\"totals\":{"));
    ADD_FIELD(out, totals, queues);
    ADD_FIELD(out, totals, ready);
    ADD_FIELD(out, totals, ready_bytes);
    ADD_FIELD(out, totals, waiters);
    ADD_FIELD(out, totals, stored);
    ADD_FIELD(out, totals, finished);
    ADD_FIELD(out, totals, memory_bytes);
    ADD_FIELD(out, totals, memory_budget);
    ADD_FIELD(out, totals, disk_bytes);
    ADD_FIELD(out, totals, segments);
    ADD_FIELD(out, totals, commits);
    ADD_FIELD(out, totals, syncs);
    ADD_FIELD(out, totals, bytes_written);
    ADD_FIELD(out, totals, checkpoints);
    ADD_FIELD(out, totals, bytes_compacted);
    ADD_FIELD(out, totals, cold_reads);
    ADD_FIELD(out, totals, damaged);
    json_add_bool_member(out, "disk_full", totals->disk_full);
    buffer_add_char(out, '}');
}

void native_list(struct http_call *call, const struct native_args *args)
{
    struct op *op = http_add_op(call, OP_LIST, native_text(args, PARAM_PREFIX));
    if (!op) return;
    op->cursor = native_number(args, PARAM_CURSOR, 0);
    op->sources_of = native_text(args, PARAM_DEAD_LETTER_QUEUE);
    op->flags |= OP_HOLDERS_TOO;
    op->count = NATIVE_BATCH_MAX;
    client_barrier(call->client); /* So that a pipeline of them lets others in between. */
    native_count(call, args, PARAM_LIMIT, NATIVE_BATCH_MAX, &op->count);
}

void native_reply_list(struct client *client, struct request *request, const struct op *op,
                       struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    buffer_add(out, SLICE("\"queues\":["));
    for (size_t i = 0; i < op->found; i++) {
        json_add_comma(out);
        buffer_add_char(out, '{');
        add_queue_members(out, &op->queues[i]);
        buffer_add_char(out, '}');
    }
    if (op->number)
        buffer_printf(out, "],\"cursor\":\"%jd\"", (intmax_t)op->number);
    else
        buffer_add(out, SLICE("],\"cursor\":null"));
    if (op->totals) add_totals(out, op->totals);
    native_close(out, request, mark);
}
