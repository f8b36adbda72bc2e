/* move.c: a message move task is a redrive task. */
#include "base/base64.h"
#include "base/json.h"
#include "protocol/sqs/digest.h"
#include "protocol/sqs/sqs.h"

#define NOT_FOUND "ResourceNotFoundException"
#define NO_RESOURCE "The resource that you specified for the %s parameter doesn't exist."

enum { PER_SECOND_MAX = 500, SECONDS_PER_HOUR = HOUR_MS / SECOND_MS };

static bool read_source(struct sqs *sqs, const struct json_tree *params)
{
    struct slice arn;
    if (!sqs_require(sqs, params, "SourceArn", &arn)) return false;
    sqs->queue = sqs_last_part(arn, ':');
    return true;
}

/* As Amazon's: the task's UUID and its source, as JSON in base64. */
static void write_handle(struct sqs *sqs, const struct redrive_info *task, struct writer *to)
{
    char id[UUID_TEXT_SIZE];
    struct buffer json = {0};
    buffer_add_char(&json, '{');
    json_add_string_member(&json, "taskId", sqs_uuid(sqs, task->id, 0, id));
    json_add_string_member(&json, "sourceArn", sqs_arn(sqs, sqs->queue));
    buffer_add_char(&json, '}');
    write_base64(to, "TaskHandle", client_keep(sqs->client, &json));
}

static bool read_handle(struct sqs *sqs, const struct json_tree *params, struct json_tree *members)
{
    struct slice handle, json;
    if (!sqs_require(sqs, params, "TaskHandle", &handle)) return false;
    bool is_base64 = base64_decode(handle, (char *)handle.data, &json);
    const char *fault = is_base64 ? params_read_json(&sqs->client->scratch, json, members) : NULL;
    if (fault == params_out_of_memory) client_out_of_memory(sqs->client);
    return (is_base64 && !fault && param_text(members, "taskId").size &&
            param_text(members, "sourceArn").size) ||
           sqs_fail(sqs, SQS_BAD_VALUE, "Value for parameter TaskHandle is invalid.");
}

bool sqs_start_move(struct sqs *sqs, const struct json_tree *params)
{
    int64_t per_second = 0;
    struct slice target = sqs_last_part(param_text(params, "DestinationArn"), ':');
    if (!read_source(sqs, params) ||
        !sqs_number(sqs, params, "MaxNumberOfMessagesPerSecond", 1, PER_SECOND_MAX, &per_second))
        return false;
    if (target.size && queue_name_is_fifo(target) != queue_name_is_fifo(sqs->queue))
        return sqs_fail(sqs, SQS_BAD_VALUE,
                        "the source and the destination must both be FIFO queues, or both standard");
    struct redrive_options *options = client_alloc(sqs->client, sizeof *options);
    /* The first operation tells a missing source from a missing destination. */
    struct op *op = options && sqs_add_op(sqs, OP_COUNT) ? sqs_add_op(sqs, OP_START_REDRIVE) : NULL;
    if (!op) return false;
    *options = (struct redrive_options){.rate = per_second * SECONDS_PER_HOUR};
    op->redrive.target = target;
    op->redrive.options = options;
    return true;
}

void sqs_write_started_move(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    write_handle(sqs, ops[1].redrives, to);
}

bool sqs_list_moves(struct sqs *sqs, const struct json_tree *params)
{
    int64_t most = 1;
    if (!read_source(sqs, params) || !sqs_number(sqs, params, "MaxResults", 1, REDRIVES_KEPT, &most))
        return false;
    struct op *op = sqs_add_op(sqs, OP_LIST_REDRIVES);
    if (op) op->count = (uint32_t)most;
    return op;
}

static void write_task(struct sqs *sqs, const struct redrive_info *task, struct writer *to)
{
    static const char *const statuses[] = {[REDRIVE_RUNNING] = "RUNNING",
                                           [REDRIVE_COMPLETED] = "COMPLETED",
                                           [REDRIVE_CANCELLED] = "CANCELLED",
                                           [REDRIVE_FAILED] = "FAILED"};
    write_item_start(to, "ListMessageMoveTasksResultEntry");
    if (task->state == REDRIVE_RUNNING) write_handle(sqs, task, to);
    write_word(to, "Status", slice_of(statuses[task->state]));
    write_text(to, "SourceArn", sqs_arn(sqs, sqs->queue));
    if (task->target.size) write_text(to, "DestinationArn", sqs_arn(sqs, task->target));
    if (task->rate) write_int(to, "MaxNumberOfMessagesPerSecond", MAX(task->rate / SECONDS_PER_HOUR, 1));
    write_int(to, "ApproximateNumberOfMessagesMoved", task->moved);
    write_int(to, "ApproximateNumberOfMessagesToMove", task->total);
    if (task->refusal != OP_OK) write_text(to, "FailureReason", task->cause);
    write_int(to, "StartedTimestamp", task->started_at);
    write_item_end(to, "ListMessageMoveTasksResultEntry");
}

void sqs_write_moves(struct sqs *sqs, const struct op *op, struct writer *to)
{
    write_list_start(to, "Results");
    for (size_t i = 0; i < op->found; i++) write_task(sqs, &op->redrives[i], to);
    write_list_end(to);
}

/* A UUID does not give its id back, so the task is looked for in a listing. No task has the id 0. */
static bool cancel_listed(struct sqs *sqs, const struct op *listing, struct op *next)
{
    char id[UUID_TEXT_SIZE];
    *next = (struct op){.kind = OP_CANCEL_REDRIVE, .queue = sqs->queue};
    for (size_t i = 0; i < listing->found; i++)
        if (slice_equal(sqs_uuid(sqs, listing->redrives[i].id, 0, id), param_text(sqs->data, "taskId")))
            next->id = listing->redrives[i].id;
    return true;
}

bool sqs_cancel_move(struct sqs *sqs, const struct json_tree *params)
{
    struct json_tree *members = sqs->data = client_alloc(sqs->client, sizeof *members);
    if (!members || !read_handle(sqs, params, members)) return false;
    sqs->queue = sqs_last_part(param_text(members, "sourceArn"), ':');
    sqs->then = cancel_listed;
    return sqs_add_op(sqs, OP_LIST_REDRIVES);
}

void sqs_write_cancelled_move(struct sqs *sqs, const struct op *op, struct writer *to)
{
    (void)sqs;
    write_int(to, "ApproximateNumberOfMessagesMoved", op->redrives->moved);
}

bool sqs_classify_move(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    bool is_start = op->kind == OP_START_REDRIVE;
    if (op->status == OP_NO_QUEUE || op->status == OP_BAD_NAME)
        sqs_reword(sqs, error, NOT_FOUND, NO_RESOURCE, is_start ? "DestinationArn" : "SourceArn");
    else if (op->status == OP_CONFLICT && is_start)
        sqs_reword(sqs, error, SQS_BAD_VALUE,
                   "There is already a task running. Only one active task is allowed for a source queue arn "
                   "at a given time.");
    else if (op->status == OP_CONFLICT)
        sqs_reword(sqs, error, NOT_FOUND, "the task has already ended");
    else if (op->status == OP_NO_REDRIVE)
        sqs_reword(sqs, error, NOT_FOUND, "Task does not exist.");
    return true;
}
