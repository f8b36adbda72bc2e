/* reschedule.c: changing a waiting message's time or priority. */
#include "protocol/http/native/native.h"

static void reschedule(struct http_call *call, const struct native_args *args, const struct json_tree *body)
{
    struct op *op = http_add_op(call, OP_RESCHEDULE, args->name);
    if (!op || !native_read_id(call, args, "message", &op->reschedule.id) ||
        !native_read_at(call, body, &op->reschedule.at) ||
        !native_read_milliseconds(call, body, "delay_ms", &op->reschedule.delay) ||
        !native_read_priority(call, body, &op->reschedule.priority))
        return;
    bool has_delay = tree_get(body, "delay_ms");
    op->reschedule.sets_time = op->reschedule.at || has_delay;
    op->reschedule.sets_priority = tree_get(body, "priority");
    if (op->reschedule.at && has_delay)
        native_invalid(call, "give either at or delay_ms, not both");
    else if (op->reschedule.delay > OP_TIME_MAX)
        native_invalid(call, "delay_ms must be at most 366 days, such as 5000");
    else if (tree_count(body, TREE_OBJECT) == 0)
        native_invalid(call, "give at, delay_ms or priority, such as {\"delay_ms\": 5000}");
}

void native_reschedule(struct http_call *call, const struct native_args *args)
{
    native_with_body(call, args, (const char *const[]){"at", "delay_ms", "priority", NULL}, reschedule);
}

void native_reply_id(struct client *client, struct request *request, const struct op *op, struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    json_add_int_member(out, "id", op->number);
    native_close(out, request, mark);
}
