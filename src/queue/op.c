#include "queue/op.h"

#include "queue/failures.h"

static const struct {
    const char *name, *words;
} statuses[] = {
    [OP_OK] = {"ok", "done"},
    [OP_EMPTY] = {"empty", "no message is ready"},
    [OP_NO_QUEUE] = {"no_such_queue", "the queue does not exist"},
    [OP_NO_MESSAGE] = {"no_such_message", "the message is no longer in the queue"},
    [OP_NO_LEASE] = {"lease_ended", "the lease has ended"},
    [OP_SUPERSEDED] = {"receipt_superseded", "the message has been delivered again since this receipt"},
    [OP_FULL] = {"queue_full", "the queue is full"},
    [OP_TOO_LARGE] = {"too_large", "the message is larger than the queue allows"},
    [OP_TOO_MANY_OPEN] = {"too_many_open", "this connection must first close an open read on the queue"},
    [OP_UNBLOCKED] = {"unblocked", "client unblocked via CLIENT UNBLOCK"},
    [OP_BAD_NAME] = {"bad_queue_name", QUEUE_NAME_RULE},
    [OP_INVALID] = {"invalid", "the request is not valid"},
    [OP_CONFLICT] = {"conflict", "the queue exists with other settings"},
    [OP_BARRED] = {"barred", "the server's mode does not allow this"},
    [OP_LIMIT] = {"limit_reached", "a server-wide limit has been reached"},
    [OP_DISK_FULL] = {"disk_full", "the disk is full: puts resume once messages are taken or space is freed"},
    [OP_UNAVAILABLE] = {"unavailable", "the store is unavailable: try again"},
    [OP_NO_SCHEDULE] = {"no_such_schedule", "the queue has no schedule of that name"},
    [OP_NO_REDRIVE] = {"no_such_redrive", "the queue has no recent redrive with that id"},
    [OP_FORBIDDEN] = {"forbidden", "the token may not use the queue"},
    [OP_UNDELIVERABLE] = {"undeliverable", "the message would expire before its delay ends"},
    [OP_NO_DEDUPE_KEY] = {"no_dedupe_key",
                          "the message needs a dedupe key, as the queue does not dedupe by content"},
    [OP_UNSUPPORTED] = {"unsupported", "this store does not support the request"},
};

const char *op_cause(const struct op *op)
{
    return op->status != OP_OK && op->cause ? op->cause : statuses[op->status].words;
}

const char *op_status_name(enum op_status status)
{
    return statuses[status].name;
}

const char *server_mode_name(enum server_mode mode)
{
    static const char *const names[] = {[MODE_UP] = "up",
                                        [MODE_WRITE_AVOID] = "write_avoid",
                                        [MODE_READ_ONLY] = "read_only",
                                        [MODE_QUIESCENT] = "quiescent"};
    return names[mode];
}

const char *draft_options_fault(const struct draft_options *options)
{
    if (options->failures.size > FAILURES_SIZE_MAX)
        return "a message carries at most 3 failures of 4,096 bytes";
    if (options->delay > OP_TIME_MAX || options->delay < OP_FROM_SETTINGS)
        return "a delay is from 0 to 366 days";
    if (!priority_valid(options->priority)) return "priority must be " PRIORITY_RULE;
    if (options->at && options->delay > 0) return "give either at or delay, not both";
    if (options->group.size > MESSAGE_KEY_MAX) return "a group's name is at most 256 bytes";
    if (options->dedupe_key.size > MESSAGE_KEY_MAX) return "a dedupe key is at most 256 bytes";
    if (options->attributes.size > MESSAGE_ATTRIBUTES_MAX) return "a message's attributes take at most 1 MiB";
    return NULL;
}
