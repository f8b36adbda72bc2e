/* settle.c: DeleteMessage confirms a lease, and ChangeMessageVisibility extends or releases it. */
#include "protocol/sqs/sqs.h"
#include "queue/receipt.h"

static bool add_settlement(struct sqs *sqs, const struct param *params, enum op_kind kind, int64_t ms)
{
    struct slice handle;
    struct receipt receipt;
    if (!sqs_require(sqs, params, "ReceiptHandle", &handle)) return false;
    if (!receipt_parse(handle, &receipt))
        return sqs_fail(sqs, "ReceiptHandleIsInvalid", "'%.*s' is not a receipt handle", HTTP_QUOTE(handle));
    struct op *op = sqs_add_op(sqs, kind);
    if (!op) return false;
    if (!sqs->fifo) op->flags |= OP_LAPSED_TOO;
    op->lease.receipt = receipt;
    op->lease.ms = ms;
    return true;
}

bool sqs_delete(struct sqs *sqs, const struct param *params)
{
    return add_settlement(sqs, params, OP_CONFIRM, 0);
}

bool sqs_classify_delete(const struct sqs *sqs, const struct op *op, struct http_error *error)
{
    (void)error;
    return op->status != OP_NO_MESSAGE && (op->status != OP_SUPERSEDED || sqs->fifo);
}

bool sqs_change_visibility(struct sqs *sqs, const struct param *params)
{
    struct slice given;
    int64_t ms;
    return sqs_require(sqs, params, "VisibilityTimeout", &given) &&
           sqs_seconds(sqs, params, "VisibilityTimeout", SQS_VISIBILITY_MAX, &ms) &&
           add_settlement(sqs, params, ms ? OP_EXTEND : OP_RELEASE, ms);
}

bool sqs_classify_visibility(const struct sqs *sqs, const struct op *op, struct http_error *error)
{
    if (op->status != OP_NO_LEASE) return true;
    error->code = "MessageNotInflight";
    return sqs->fifo || op->kind != OP_RELEASE;
}
