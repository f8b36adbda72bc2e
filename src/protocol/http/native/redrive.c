/* redrive.c: sending dead letters back, at once or in the background. */
#include "connection/access.h"
#include "protocol/http/native/native.h"

static bool read_ids(struct http_call *call, const struct native_args *args, struct redrive_options *options)
{
    if (!native_given(args, PARAM_ID)) return true;
    int64_t *id = client_alloc(call->client, args->values[PARAM_ID].list.count * sizeof *id);
    if (!id) return false;
    options->ids = id;
    options->id_count = args->values[PARAM_ID].list.count;
    for (const struct native_repeat *given = args->values[PARAM_ID].list.first; given; given = given->next)
        if (!slice_to_int(given->value, id++))
            return native_invalid(call, "id must be a whole number, not '%.*s'", HTTP_QUOTE(given->value));
    return true;
}

void native_redrive(struct http_call *call, const struct native_args *args)
{
    bool has_rate = native_given(args, PARAM_RATE), is_task = native_number(args, PARAM_BACKGROUND, has_rate);
    struct redrive_options *options = client_alloc(call->client, sizeof *options);
    struct op *op = options ? http_add_op(call, is_task ? OP_START_REDRIVE : OP_REDRIVE, args->name) : NULL;
    if (!op) return;
    *options = (struct redrive_options){.source = native_text(args, PARAM_SOURCE),
                                        .rate = native_number(args, PARAM_RATE, 0)};
    op->redrive.options = options;
    op->redrive.target = native_text(args, PARAM_TO);
    if (native_number(args, PARAM_CREATE, true)) op->flags = OP_CREATE;
    if (is_task) call->reply = native_reply_redrive_task;
    if (has_rate && !is_task)
        native_invalid(call, "a redrive with a rate runs in the background");
    else if (native_check_not_empty(call, args, PARAM_TO) &&
             native_check_not_empty(call, args, PARAM_SOURCE) && read_ids(call, args, options))
        native_count(call, args, PARAM_COUNT, OP_COUNT_MAX, &op->count);
}

void native_reply_redrive(struct client *client, struct request *request, const struct op *op,
                          struct buffer *out)
{
    (void)client;
    struct http_error error = op->status == OP_OK ? (struct http_error){.status = 200} : http_error_of(op);
    struct error cause;
    if (op->status == OP_FORBIDDEN && request->token) {
        access_explain_redrive(request->token, op, &cause);
        error.message = slice_of(cause.text);
    }
    size_t mark = http_open_json(out, http_context_of(request), error.status);
    buffer_add_char(out, '{');
    /* A store that has gone away cannot say how many of its moves were stored. */
    if (op->status != OP_UNAVAILABLE) json_add_int_member(out, "count", op->number);
    if (op->status != OP_OK) native_add_error(out, &error);
    native_close(out, request, mark);
}

static void add_task_members(struct buffer *out, const struct redrive_info *task)
{
    static const char *const states[] = {[REDRIVE_RUNNING] = "running",
                                         [REDRIVE_COMPLETED] = "completed",
                                         [REDRIVE_CANCELLED] = "cancelled",
                                         [REDRIVE_FAILED] = "failed"};
    json_add_int_member(out, "id", task->id);
    json_add_string_member(out, "state", slice_of(states[task->state]));
    json_add_int_member(out, "moved", task->moved);
    json_add_int_member(out, "total", task->total);
    if (task->rate) native_add_rate(out, task->rate);
    if (task->target.size) json_add_string_member(out, "to", task->target);
    if (task->source.size) json_add_string_member(out, "source", task->source);
    json_add_int_member(out, "started_at", task->started_at);
    if (task->ended_at) json_add_int_member(out, "ended_at", task->ended_at);
    if (task->refusal != OP_OK)
        native_add_error(out,
                         &(struct http_error){.code = op_status_name(task->refusal), .message = task->cause});
}

void native_reply_redrive_task(struct client *client, struct request *request, const struct op *op,
                               struct buffer *out)
{
    (void)client;
    if (http_write_failure(out, http_context_of(request), op)) return;
    size_t mark = http_open_json(out, http_context_of(request), op->kind == OP_START_REDRIVE ? 202 : 200);
    buffer_add_char(out, '{');
    add_task_members(out, op->redrives);
    native_close(out, request, mark);
}

void native_reply_redrive_tasks(struct client *client, struct request *request, const struct op *op,
                                struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    buffer_add(out, SLICE("\"redrives\":["));
    for (size_t i = 0; i < op->found; i++) {
        json_add_comma(out);
        buffer_add_char(out, '{');
        add_task_members(out, &op->redrives[i]);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
    native_close(out, request, mark);
}

void native_cancel_redrive(struct http_call *call, const struct native_args *args)
{
    struct op *op = http_add_op(call, OP_CANCEL_REDRIVE, args->name);
    if (op) native_read_id(call, args, "redrive", &op->id);
}
