/* settle.c: DeleteMessage confirms a lease, and ChangeMessageVisibility extends or releases it. */
#include "base/hash.h"
#include "base/hex.h"
#include "base/wire.h"
#include "protocol/sqs/sqs.h"

enum { DIGEST_DIGITS = SQS_HANDLE_MAX - RECEIPT_TEXT_MAX };

struct slice sqs_handle(const struct sqs *sqs, struct receipt receipt, char text[SQS_HANDLE_MAX])
{
    char digest[DIGEST_DIGITS / 2];
    wire_put_32(digest, (uint32_t)hash_bytes(sqs->queue, 0));
    size_t size = receipt_format(receipt, text).size;
    hex_put(text + size, digest, sizeof digest);
    return (struct slice){text, size + DIGEST_DIGITS};
}

/* A store cannot tell another queue's receipt from one for a message that is gone, whose deletion succeeds.
 * So a handle names its queue. A bare receipt, as the native API gives, is taken on trust. */
static bool read_handle(struct sqs *sqs, const struct json_tree *params, struct receipt *receipt)
{
    struct slice handle;
    char own[SQS_HANDLE_MAX];
    if (!sqs_require(sqs, params, "ReceiptHandle", &handle)) return false;
    bool names_queue = handle.size == SQS_HANDLE_MAX || handle.size == RECEIPT_TEXT_SIZE + DIGEST_DIGITS;
    if (!receipt_parse(names_queue ? slice_prefix(handle, handle.size - DIGEST_DIGITS) : handle, receipt))
        return sqs_fail(sqs, "ReceiptHandleIsInvalid",
                        "The input receipt handle \"%.*s\" is not a valid receipt handle.",
                        HTTP_QUOTE(handle));
    return !names_queue || slice_equal(handle, sqs_handle(sqs, *receipt, own)) ||
           sqs_fail(sqs, "ReceiptHandleIsInvalid", "The receipt handle \"%.*s\" is not valid for this queue.",
                    HTTP_QUOTE(handle));
}

static bool reword_as_stale(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    char text[SQS_HANDLE_MAX];
    struct slice handle = sqs_handle(sqs, op->lease.receipt, text);
    return sqs_reword(sqs, error, SQS_BAD_VALUE, SQS_INVALID_VALUE "%s", SLICE_ARGS(handle), "ReceiptHandle",
                      op->status == OP_NO_MESSAGE
                          ? "Message does not exist or is not available for visibility timeout change."
                          : "The receipt handle has expired.");
}

static bool add_settlement(struct sqs *sqs, const struct json_tree *params, enum op_kind kind, int64_t ms)
{
    struct receipt receipt;
    if (!read_handle(sqs, params, &receipt)) return false;
    struct op *op = sqs_add_op(sqs, kind);
    if (!op) return false;
    if (!sqs->fifo) op->flags |= OP_LAPSED_TOO;
    op->lease.accepts_earlier = !sqs->fifo;
    op->lease.receipt = receipt;
    op->lease.ms = ms;
    return true;
}

bool sqs_delete(struct sqs *sqs, const struct json_tree *params)
{
    return add_settlement(sqs, params, OP_CONFIRM, 0);
}

bool sqs_classify_delete(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    if (op->status == OP_NO_LEASE || op->status == OP_SUPERSEDED) return reword_as_stale(sqs, op, error);
    return op->status != OP_NO_MESSAGE;
}

bool sqs_change_visibility(struct sqs *sqs, const struct json_tree *params)
{
    struct slice given;
    int64_t ms;
    return sqs_require(sqs, params, "VisibilityTimeout", &given) &&
           sqs_seconds(sqs, params, "VisibilityTimeout", SQS_VISIBILITY_MAX, &ms) &&
           add_settlement(sqs, params, ms ? OP_EXTEND : OP_RELEASE, ms);
}

bool sqs_classify_visibility(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    if (op->status == OP_NO_MESSAGE || op->status == OP_SUPERSEDED) return reword_as_stale(sqs, op, error);
    if (op->status != OP_NO_LEASE) return true;
    error->code = "MessageNotInflight";
    return sqs->fifo || op->kind != OP_RELEASE;
}
