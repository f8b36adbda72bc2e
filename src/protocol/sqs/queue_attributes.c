/* queue_attributes.c: SQS's queue attributes are saker's settings under other names and units. */
#include "base/json.h"
#include "protocol/sqs/sqs.h"
#include "queue/settings.h"

#define BAD_ATTRIBUTE "InvalidAttributeValue"
#define FIELD(name) .offset = offsetof(struct queue_stats, name)

enum { RECEIVE_COUNT_DEFAULT = 10, RECEIVE_COUNT_MAX = 1000 };

static const struct queue_attribute {
    const char *name;
    enum { NUMBER, CHOICE, REDRIVE, FIFO, UNSUPPORTED, STATISTIC, ARN } kind;
    const char *setting;
    int64_t unit, least, most;
    /* A CHOICE's values for false and true. For one UNSUPPORTED, the first is the value that asks for
     * nothing. */
    const char *words[2];
    size_t offset;
    bool fifo_only;
} attributes[] = {
    {"VisibilityTimeout", NUMBER, "lease", SECOND_MS, .most = SQS_VISIBILITY_MAX},
    {"DelaySeconds", NUMBER, "delay", SECOND_MS, .most = OP_TIME_MAX / SECOND_MS},
    {"ReceiveMessageWaitTimeSeconds", NUMBER, "wait", SECOND_MS, .most = SQS_WAIT_MAX},
    {"MaximumMessageSize", NUMBER, "max_item_size", 1, KIB, .most = MESSAGE_SIZE_CEILING},
    {"MessageRetentionPeriod", NUMBER, "max_age", SECOND_MS, .most = INT32_MAX},
    {"RedrivePolicy", .kind = REDRIVE},
    {"FifoQueue", FIFO, .words = {"false", "true"}},
    {"ContentBasedDeduplication", CHOICE, "content_dedupe", .words = {"false", "true"}, .fifo_only = true},
    {"DeduplicationScope", CHOICE, "dedupe_per_group", .words = {"queue", "messageGroup"}, .fifo_only = true},
    /* Throughput is not limited either way, so this is only remembered. */
    {"FifoThroughputLimit", CHOICE, SQS_OWN_LABEL "limit-per-group",
     .words = {"perQueue", "perMessageGroupId"}, .fifo_only = true},
    {"SqsManagedSseEnabled", UNSUPPORTED, .words = {"false"}},
    {"KmsMasterKeyId", UNSUPPORTED, .words = {""}},
    {"KmsDataKeyReusePeriodSeconds", UNSUPPORTED, .words = {""}},
    {"Policy", UNSUPPORTED, .words = {""}},
    {"RedriveAllowPolicy", UNSUPPORTED, .words = {""}},
    {"ApproximateNumberOfMessages", STATISTIC, .unit = 1, FIELD(ready)},
    {"ApproximateNumberOfMessagesNotVisible", STATISTIC, .unit = 1, FIELD(leased)},
    {"ApproximateNumberOfMessagesDelayed", STATISTIC, .unit = 1, FIELD(delayed)},
    {"CreatedTimestamp", STATISTIC, .unit = SECOND_MS, FIELD(created_at)},
    {"LastModifiedTimestamp", STATISTIC, .unit = SECOND_MS, FIELD(configured_at)},
    {"QueueArn", .kind = ARN},
};

/* The settings that a request changes. */
struct attribute_change {
    struct op op;
    struct setting_pair *end;
    struct slice dead_letter_queue;
};

static const struct queue_attribute *find(struct sqs *sqs, struct slice name)
{
    for (const struct queue_attribute *known = attributes; known < attributes + COUNT_OF(attributes); known++)
        if (slice_equal(name, slice_of(known->name))) return known;
    sqs_fail(sqs, "InvalidAttributeName", "unknown attribute '%.*s'", HTTP_QUOTE(name));
    return NULL;
}

static void set(struct attribute_change *change, const char *setting, struct slice value)
{
    *change->end++ = (struct setting_pair){.name = slice_of(setting), .value = value};
}

static void set_number(struct sqs *sqs, struct attribute_change *change, const char *setting, int64_t number)
{
    struct buffer digits = {0};
    buffer_add_int(&digits, number);
    set(change, setting, client_keep(sqs->client, &digits));
}

static bool read_redrive_policy(struct sqs *sqs, struct slice text, struct attribute_change *change)
{
    struct param policy;
    const char *fault = params_read_json(&sqs->client->scratch, text, &policy);
    if (fault == params_out_of_memory) client_out_of_memory(sqs->client);
    if (fault) return sqs_fail(sqs, SQS_BAD_VALUE, "RedrivePolicy must be a JSON object");
    int64_t count = policy.count ? RECEIVE_COUNT_DEFAULT : 0;
    struct slice target =
        policy.count ? sqs_last_part(param_text(&policy, "deadLetterTargetArn"), ':') : SLICE("");
    if (!sqs_number(sqs, &policy, "maxReceiveCount", 1, RECEIVE_COUNT_MAX, &count)) return false;
    if (policy.count && (!target.size || slice_equal(target, sqs->queue) || sqs_is_fifo(target) != sqs->fifo))
        return sqs_fail(sqs, SQS_BAD_VALUE, "deadLetterTargetArn must name another %s queue",
                        sqs->fifo ? "FIFO" : "standard");
    change->dead_letter_queue = target;
    set(change, "dead_letter_queue", target);
    set_number(sqs, change, "max_deliveries", count);
    return true;
}

static bool read_attribute(struct sqs *sqs, const struct param *given, struct attribute_change *change)
{
    const struct queue_attribute *known = find(sqs, given->name);
    if (!known) return false;
    struct slice text = given->text;
    bool off = slice_equal_nocase(text, slice_of(known->words[0])),
         on = slice_equal_nocase(text, slice_of(known->words[1]));
    int64_t number;
    if (known->fifo_only && !sqs->fifo)
        return sqs_fail(sqs, "InvalidAttributeName", "%s is only for FIFO queues", known->name);
    if (!text.data) return sqs_fail(sqs, BAD_ATTRIBUTE, "%s must be a string", known->name);
    switch (known->kind) {
    case NUMBER:
        if (!slice_to_int(text, &number) || number < known->least || number > known->most)
            return sqs_fail(sqs, BAD_ATTRIBUTE, "%s must be from %jd to %jd", known->name,
                            (intmax_t)known->least, (intmax_t)known->most);
        set_number(sqs, change, known->setting, number * known->unit);
        return true;
    case CHOICE:
        set(change, known->setting, on ? SLICE("true") : SLICE("false"));
        return on || off ||
               sqs_fail(sqs, BAD_ATTRIBUTE, "%s must be %s or %s", known->name, known->words[0],
                        known->words[1]);
    case REDRIVE: return read_redrive_policy(sqs, text, change);
    case FIFO:
        return (sqs->fifo ? on : off) ||
               sqs_fail(sqs, SQS_BAD_VALUE, "FifoQueue is true exactly when the queue's name ends in .fifo");
    case UNSUPPORTED:
        return off ||
               sqs_fail(
                   sqs, "UnsupportedOperation",
                   "saker does not honour %s: it has no queue policies, and leaves encryption to the disk",
                   known->name);
    default: return sqs_fail(sqs, "InvalidAttributeName", "%s is read-only", known->name);
    }
}

static bool apply_change(struct sqs *sqs, const struct op *ops, struct op *next)
{
    (void)ops;
    *next = ((const struct attribute_change *)sqs->data)->op;
    return true;
}

static bool configure(struct sqs *sqs, const struct param *given, const struct param *tags, uint16_t flags)
{
    size_t most = (given ? 2 * given->count : 0) + (tags ? tags->count : 0);
    struct attribute_change *change = sqs->data = client_alloc(sqs->client, sizeof *change);
    struct setting_pair *pairs = client_alloc(sqs->client, most * sizeof *pairs);
    if (!change || !pairs) return false;
    *change = (struct attribute_change){.end = pairs};
    PARAM_FOREACH (attribute, given)
        if (!read_attribute(sqs, attribute, change)) return false;
    if (!sqs_add_tags(sqs, tags, &change->end)) return false;
    change->op = (struct op){.kind = OP_CONFIGURE,
                             .flags = flags,
                             .count = (uint32_t)(change->end - pairs),
                             .queue = sqs->queue,
                             .pairs = pairs};

    struct op *op = sqs_add_op(sqs, OP_STATS);
    if (!op) return false;
    if (change->dead_letter_queue.size) {
        op->queue = change->dead_letter_queue;
        sqs->then = apply_change;
    } else {
        *op = change->op;
    }
    return true;
}

bool sqs_classify_attributes(const struct sqs *sqs, const struct op *op, struct http_error *error)
{
    (void)sqs;
    if (op->kind == OP_STATS && (op->status == OP_NO_QUEUE || op->status == OP_BAD_NAME))
        *error = (struct http_error){400, SQS_BAD_VALUE,
                                     SLICE("the dead-letter queue in RedrivePolicy does not exist")};
    return true;
}

bool sqs_create(struct sqs *sqs, const struct param *params)
{
    const struct param *given, *tags;
    if (!sqs_require(sqs, params, "QueueName", &sqs->queue) ||
        !sqs_collection(sqs, params, "Attributes", PARAM_MAP, &given) ||
        !sqs_collection(sqs, params, param_find(params, "tags") ? "tags" : "Tags", PARAM_MAP, &tags))
        return false;
    sqs->fifo = sqs_is_fifo(sqs->queue);
    if (!sqs_name_valid(sqs->queue) || (sqs->fifo && !param_find(given, "FifoQueue")))
        return sqs_fail(sqs, SQS_BAD_VALUE,
                        "a queue's name is 1 to 80 letters, digits, hyphens and underscores, and ends in "
                        ".fifo if FifoQueue is true");
    return configure(sqs, given, tags, OP_CREATE | OP_IF_NEW);
}

bool sqs_set_attributes(struct sqs *sqs, const struct param *params)
{
    const struct param *given;
    if (!sqs_collection(sqs, params, "Attributes", PARAM_MAP, &given)) return false;
    return given && given->count ? configure(sqs, given, NULL, OP_MUST_EXIST)
                                 : sqs_missing(sqs, "Attributes");
}

bool sqs_get_attributes(struct sqs *sqs, const struct param *params)
{
    const struct param *names;
    if (!sqs_collection(sqs, params, "AttributeNames", PARAM_LIST, &names)) return false;
    PARAM_FOREACH (name, names)
        if (!slice_equal(name->text, SLICE("All")) && !find(sqs, name->text)) return false;
    return sqs_add_op(sqs, OP_STATS) && sqs_add_op(sqs, OP_CONFIGURE);
}

static int64_t number_set(const struct op *op, const char *setting)
{
    int64_t number;
    return slice_to_int(sqs_setting(op, setting), &number) ? number : 0;
}

/* Empty if there is none. */
static struct slice redrive_policy(struct sqs *sqs, const struct op *op)
{
    struct slice target = sqs_setting(op, "dead_letter_queue");
    int64_t count = number_set(op, "max_deliveries");
    if (!target.size || !count) return SLICE("");
    struct buffer policy = {0};
    buffer_add_char(&policy, '{');
    json_add_string_member(&policy, "deadLetterTargetArn", sqs_arn(sqs, target));
    json_add_int_member(&policy, "maxReceiveCount", count);
    buffer_add_char(&policy, '}');
    return client_keep(sqs->client, &policy);
}

static struct slice text_of(struct sqs *sqs, const struct queue_attribute *known, const struct op *settings)
{
    switch (known->kind) {
    case CHOICE:
        return slice_of(known->words[slice_equal(sqs_setting(settings, known->setting), SLICE("true"))]);
    case REDRIVE: return redrive_policy(sqs, settings);
    case FIFO: return sqs->fifo ? SLICE("true") : SLICE("");
    case ARN: return sqs_arn(sqs, sqs->queue);
    default: return slice_of(known->words[0]);
    }
}

void sqs_write_attributes(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    const char *stats = (const char *)ops[0].queues;
    const struct param *names = param_find(sqs->params, "AttributeNames");
    struct map_writer map = {to, "Attributes", "Attribute", .key_element = "Name"};
    for (const struct queue_attribute *known = attributes; known < attributes + COUNT_OF(attributes);
         known++) {
        struct slice name = slice_of(known->name);
        if (!sqs_asks_for(names, name) || (known->fifo_only && !sqs->fifo)) continue;
        if (known->kind == NUMBER) {
            write_int_entry(&map, name,
                            (number_set(&ops[1], known->setting) + known->unit - 1) / known->unit);
        } else if (known->kind == STATISTIC) {
            write_int_entry(&map, name,
                            *(const int64_t *)(const void *)(stats + known->offset) / known->unit);
        } else {
            struct slice text = text_of(sqs, known, &ops[1]);
            if (text.size) write_text_entry(&map, name, text);
        }
    }
    write_map_end(&map);
}
