#include "protocol/resp/call.h"

#include <stdarg.h>
#include <stdio.h>

void call_reply_buffer(struct call *call, struct buffer *reply)
{
    call_reply(call, client_keep(call->client, reply));
}

bool call_error(struct call *call, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct buffer reply = {0};
    resp_add_error(&reply, "", slice_of(text));
    call_reply_buffer(call, &reply);
    return false;
}

bool call_syntax_error(struct call *call)
{
    return call_error(call, "ERR syntax error");
}

bool call_arity_error(struct call *call, const char *name)
{
    return call_error(call, "ERR wrong number of arguments for '%s' command", name);
}

bool call_int(struct call *call, size_t index, int64_t *value)
{
    return resp_to_int(call->words[index], value) ||
           call_error(call, "ERR value is not an integer or out of range");
}

const char *celery_advice(struct slice word)
{
    /* Its bindings, priority lists, unacknowledged tasks, results and control channel. */
    static const char *const marks[] = {"_kombu.",       "\x06\x16",          "unacked_index",
                                        "unacked_mutex", "celery-task-meta-", "celery.pidbox"};
    word = slice_prefix(word, QUEUE_NAME_MAX);
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (word.size && memmem(word.data, word.size, marks[i], strlen(marks[i])))
            return "Celery's Redis transport needs sets, hashes and pub/sub, and saker has only lists. "
                   "Use its SQS transport on saker's HTTP port: broker_url = 'sqs://HOST:8080'";
    return NULL;
}

void resp_write_failure(const struct op *op, struct buffer *out)
{
    const char *advice = op->status == OP_BAD_NAME ? celery_advice(op->queue) : NULL;
    const char *code = op->status == OP_UNAVAILABLE ? "TRYAGAIN"
                       : op->status == OP_UNBLOCKED ? "UNBLOCKED"
                                                    : "ERR";
    resp_add_error(out, code, slice_of(advice ? advice : op_cause(op)));
}

void resp_write_text(const struct answer *answer, const struct op *ops, struct buffer *out)
{
    (void)ops;
    buffer_add(out, answer->text);
}

HOT void resp_write_number(const struct answer *answer, const struct op *ops, struct buffer *out)
{
    (void)answer;
    resp_add_int(out, ops->number);
}
