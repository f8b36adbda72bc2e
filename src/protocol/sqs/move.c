/* move.c: a message move task is a redrive, which is over by the time that it is answered.
 * The last one is remembered in a label on its source, as "STARTED MOVED DESTINATION". */
#include "protocol/sqs/digest.h"
#include "protocol/sqs/sqs.h"

#define LAST_MOVE SQS_OWN_LABEL "last-move"
#define NOT_FOUND "ResourceNotFoundException"

static bool read_source(struct sqs *sqs, const struct param *params)
{
    struct slice arn;
    if (!sqs_require(sqs, params, "SourceArn", &arn)) return false;
    sqs->queue = sqs_last_part(arn, ':');
    return true;
}

static bool remember(struct sqs *sqs, const struct op *redrive, struct op *next)
{
    struct buffer text = {0};
    buffer_printf(&text, "%jd %jd %.*s", (intmax_t)clock_wall_ms(), (intmax_t)redrive->number,
                  SLICE_ARGS(redrive->redrive.target));
    struct setting_pair *label = sqs->data;
    *label = (struct setting_pair){.name = SLICE(LAST_MOVE), .value = client_keep(sqs->client, &text)};
    *next = (struct op){
        .kind = OP_CONFIGURE, .flags = OP_MUST_EXIST, .count = 1, .queue = sqs->queue, .pairs = label};
    return true;
}

bool sqs_start_move(struct sqs *sqs, const struct param *params)
{
    if (!read_source(sqs, params)) return false;
    if (param_find(params, "MaxNumberOfMessagesPerSecond"))
        return sqs_fail(sqs, "UnsupportedOperation",
                        "saker moves all messages at once: leave MaxNumberOfMessagesPerSecond out");
    sqs->data = client_alloc(sqs->client, sizeof(struct setting_pair));
    struct op *op = sqs->data ? sqs_add_op(sqs, OP_REDRIVE) : NULL;
    if (!op) return false;
    op->redrive.target = sqs_last_part(param_text(params, "DestinationArn"), ':');
    sqs->then = remember;
    return true;
}

bool sqs_classify_move(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    (void)sqs;
    if (op->status == OP_NO_QUEUE || op->status == OP_BAD_NAME) error->code = NOT_FOUND;
    return op->status != OP_EMPTY;
}

void sqs_write_move(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    (void)ops;
    char handle[UUID_TEXT_SIZE];
    format_uuid((uint64_t)clock_monotonic_ns(), client_id(sqs->client), handle);
    write_word(to, "TaskHandle", (struct slice){handle, sizeof handle});
}

bool sqs_list_moves(struct sqs *sqs, const struct param *params)
{
    return read_source(sqs, params) && sqs_add_op(sqs, OP_CONFIGURE);
}

void sqs_write_moves(struct sqs *sqs, const struct op *op, struct writer *to)
{
    struct slice rest = sqs_setting(op, LAST_MOVE);
    int64_t started, moved;
    write_list_start(to, "Results");
    if (slice_to_int(slice_cut(&rest, ' '), &started) && slice_to_int(slice_cut(&rest, ' '), &moved)) {
        write_item_start(to, "ListMessageMoveTasksResultEntry");
        write_text(to, "Status", SLICE("COMPLETED"));
        write_text(to, "SourceArn", sqs_arn(sqs, sqs->queue));
        if (rest.size) write_text(to, "DestinationArn", sqs_arn(sqs, rest));
        write_int(to, "ApproximateNumberOfMessagesMoved", moved);
        write_int(to, "ApproximateNumberOfMessagesToMove", moved);
        write_int(to, "StartedTimestamp", started);
        write_item_end(to, "ListMessageMoveTasksResultEntry");
    }
    write_list_end(to);
}

bool sqs_cancel_move(struct sqs *sqs, const struct param *params)
{
    struct slice handle;
    return sqs_require(sqs, params, "TaskHandle", &handle) &&
           sqs_fail(sqs, NOT_FOUND,
                    "no such task is running: a move is over by the time that it is answered");
}
