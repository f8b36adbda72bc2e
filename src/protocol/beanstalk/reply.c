/* reply.c: the forms of a reply. An error is one of beanstalkd's bare words; the log has the cause. */
#include "protocol/beanstalk/command.h"

static void reply_word(struct client *client, struct request *request, const struct op *ops,
                       struct buffer *out)
{
    (void)client, (void)ops;
    buffer_printf(out, "%s\r\n", *REQUEST_CONTEXT(request, const char *));
}

void beanstalk_add_word(struct client *client, const char *word)
{
    struct request *request = request_add(client, reply_word, 0);
    if (request) *REQUEST_CONTEXT(request, const char *) = word;
}

void beanstalk_add_error(struct client *client, const char *word, const char *cause)
{
    client_log(client, "%s", cause);
    beanstalk_add_word(client, word);
}

/* NULL if the job is only not there, or not in the state that the command needs. */
static const char *error_word(enum op_status status)
{
    switch (status) {
    case OP_OK:
    case OP_EMPTY:
    case OP_NO_QUEUE:
    case OP_NO_MESSAGE:
    case OP_NO_LEASE:
    case OP_CONFLICT: return NULL;
    case OP_FULL:
    case OP_LIMIT:
    case OP_DISK_FULL:
    case OP_TOO_MANY_OPEN: return "OUT_OF_MEMORY";
    case OP_TOO_LARGE: return "JOB_TOO_BIG";
    case OP_BARRED: return "DRAINING";
    case OP_BAD_NAME:
    case OP_UNDELIVERABLE:
    case OP_INVALID: return "BAD_FORMAT";
    default: return "INTERNAL_ERROR";
    }
}

void beanstalk_write_failure(struct client *client, const struct op *op, struct buffer *out)
{
    const char *word = error_word(op->status);
    if (word) client_log(client, "%s", op_cause(op));
    buffer_printf(out, "%s\r\n", word ? word : "NOT_FOUND");
}

void beanstalk_write_number(struct buffer *out, struct slice word, uint64_t number)
{
    char *at = buffer_reserve(out, word.size + sizeof " \r\n" + DECIMAL_ROOM);
    if (!at) return;
    at = put_decimal(put_slice(put_slice(at, word), SLICE(" ")), number);
    buffer_commit(out, put_slice(at, SLICE("\r\n")));
}

void beanstalk_write_job(struct buffer *out, struct slice word, uint64_t id, struct slice body)
{
    char *at = buffer_reserve(out, word.size + sizeof "  \r\n\r\n" + 2 * (size_t)DECIMAL_ROOM + body.size);
    if (!at) return;
    at = put_decimal(put_slice(put_slice(at, word), SLICE(" ")), id);
    at = put_decimal(put_slice(at, SLICE(" ")), body.size);
    buffer_commit(out, put_slice(put_slice(put_slice(at, SLICE("\r\n")), body), SLICE("\r\n")));
}

void beanstalk_write_yaml(struct buffer *out, struct buffer *yaml)
{
    beanstalk_write_number(out, SLICE("OK"), yaml->size);
    buffer_add(out, buffer_slice(yaml));
    buffer_add(out, SLICE("\r\n"));
    out->failed |= yaml->failed;
    buffer_free(yaml);
}
