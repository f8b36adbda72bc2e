/* queue_attributes.c: SQS's queue attributes are saker's settings under other names and units. */
#include "protocol/sqs/queue_attributes.h"

#include "queue/settings.h"

#define FIELD(name) .offset = offsetof(struct queue_stats, name)
#define CODED(codec) CUSTOM, .read = read_##codec, .show = show_##codec

static const struct queue_attribute {
    const char *name;
    enum { NUMBER, CHOICE, FIFO, CUSTOM, STATISTIC, ARN } kind;
    const char *setting;
    int64_t unit, least, most;
    const char *words[2]; /* A CHOICE's values for false and true. */
    attribute_read *read; /* These two are for a CUSTOM one. */
    attribute_show *show;
    size_t offset;
    bool fifo_only, is_label;
} attributes[] = {
    {"VisibilityTimeout", NUMBER, "lease", SECOND_MS, .most = SQS_VISIBILITY_MAX},
    {"DelaySeconds", NUMBER, "delay", SECOND_MS, .most = OP_TIME_MAX / SECOND_MS},
    {"ReceiveMessageWaitTimeSeconds", NUMBER, "wait", SECOND_MS, .most = SQS_WAIT_MAX},
    {"MaximumMessageSize", NUMBER, "max_item_size", 1, KIB, .most = MESSAGE_SIZE_CEILING},
    {"MessageRetentionPeriod", NUMBER, "max_age", SECOND_MS, .most = INT32_MAX},
    {"RedrivePolicy", CODED(redrive_policy)},
    {"RedriveAllowPolicy", CODED(redrive_allow_policy)},
    {"Policy", CODED(access_policy), .is_label = true},
    {"FifoQueue", FIFO, .words = {"false", "true"}},
    {"ContentBasedDeduplication", CHOICE, "content_dedupe", .words = {"false", "true"}, .fifo_only = true},
    {"DeduplicationScope", CHOICE, "dedupe_per_group", .words = {"queue", "messageGroup"}, .fifo_only = true},
    /* Throughput is not limited either way, so this is only remembered. */
    {"FifoThroughputLimit", CHOICE, SQS_OWN_LABEL "limit-per-group",
     .words = {"perQueue", "perMessageGroupId"}, .fifo_only = true, .is_label = true},
    {"SqsManagedSseEnabled", CODED(managed_sse), .is_label = true},
    {"KmsMasterKeyId", CODED(kms_key), .is_label = true},
    {"KmsDataKeyReusePeriodSeconds", CODED(kms_period), .is_label = true},
    {"ApproximateNumberOfMessages", STATISTIC, .unit = 1, FIELD(ready)},
    {"ApproximateNumberOfMessagesNotVisible", STATISTIC, .unit = 1, FIELD(leased)},
    {"ApproximateNumberOfMessagesDelayed", STATISTIC, .unit = 1, FIELD(delayed)},
    {"CreatedTimestamp", STATISTIC, .unit = SECOND_MS, FIELD(created_at)},
    {"LastModifiedTimestamp", STATISTIC, .unit = SECOND_MS, FIELD(configured_at)},
    {"QueueArn", .kind = ARN},
};

static bool fail_as_unknown(struct sqs *sqs, struct slice name)
{
    return sqs_fail(sqs, "InvalidAttributeName", "Unknown Attribute %.*s.", HTTP_QUOTE(name));
}

static const struct queue_attribute *find(struct sqs *sqs, struct slice name)
{
    for (const struct queue_attribute *known = attributes; known < attributes + COUNT_OF(attributes); known++)
        if (slice_equal(name, slice_of(known->name))) return known;
    fail_as_unknown(sqs, name);
    return NULL;
}

void change_number(struct sqs *sqs, struct attribute_change *change, const char *setting, int64_t number)
{
    struct buffer digits = {0};
    buffer_add_int(&digits, number);
    change_setting(change, setting, client_keep(sqs->client, &digits));
}

bool read_attribute_number(struct sqs *sqs, const struct json_tree *given, int64_t least, int64_t most,
                           int64_t *number)
{
    return (slice_to_int(given->text, number) && *number >= least && *number <= most) ||
           sqs_fail(sqs, SQS_BAD_ATTRIBUTE, "%.*s must be from %jd to %jd", SLICE_ARGS(given->name),
                    (intmax_t)least, (intmax_t)most);
}

static bool read_attribute(struct sqs *sqs, const struct json_tree *given, struct attribute_change *change)
{
    const struct queue_attribute *known = find(sqs, given->name);
    if (!known) return false;
    bool off = slice_equal_nocase(given->text, slice_of(known->words[0])),
         on = slice_equal_nocase(given->text, slice_of(known->words[1]));
    int64_t number;
    if (known->fifo_only && !sqs->fifo)
        return sqs_fail(sqs, "InvalidAttributeName",
                        "You can specify the %s only when FifoQueue is set to true.", known->name);
    if (!given->text.data) return sqs_fail(sqs, SQS_BAD_ATTRIBUTE, "%s must be a string", known->name);
    switch (known->kind) {
    case NUMBER:
        if (!read_attribute_number(sqs, given, known->least, known->most, &number)) return false;
        change_number(sqs, change, known->setting, number * known->unit);
        return true;
    case CHOICE:
        change_setting(change, known->setting, on ? SLICE("true") : SLICE("false"));
        return on || off ||
               sqs_fail(sqs, SQS_BAD_ATTRIBUTE, "%s must be %s or %s", known->name, known->words[0],
                        known->words[1]);
    case FIFO:
        if (!sqs->fifo) return off || fail_as_unknown(sqs, given->name);
        return on || sqs_fail(sqs, SQS_BAD_ATTRIBUTE,
                              "Invalid value for the parameter FifoQueue. Reason: Modifying queue type is "
                              "not supported.");
    case CUSTOM: return known->read(sqs, given, change);
    default: return sqs_fail(sqs, "InvalidAttributeName", "%s is read-only", known->name);
    }
}

static struct slice text_of(struct sqs *sqs, const struct queue_attribute *known, const struct op *settings)
{
    switch (known->kind) {
    case CHOICE:
        return slice_of(known->words[slice_equal(sqs_setting(settings, known->setting), SLICE("true"))]);
    case CUSTOM: return known->show(sqs, settings);
    case FIFO: return sqs->fifo ? SLICE("true") : SLICE("");
    default: return sqs_arn(sqs, sqs->queue);
    }
}

static bool apply_change(struct sqs *sqs, const struct op *ops, struct op *next)
{
    (void)ops;
    *next = ((const struct attribute_change *)sqs->data)->op;
    return true;
}

static bool configure(struct sqs *sqs, const struct json_tree *given, const struct json_tree *tags,
                      uint16_t flags)
{
    size_t most = (given ? SETTINGS_PER_ATTRIBUTE * given->count : 0) + (tags ? tags->count : 0);
    struct attribute_change *change = sqs->data = client_alloc(sqs->client, sizeof *change);
    struct setting_pair *pairs = client_alloc(sqs->client, most * sizeof *pairs);
    if (!change || !pairs) return false;
    *change = (struct attribute_change){.given = given, .end = pairs};
    TREE_FOREACH (attribute, given)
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

bool sqs_classify_attributes(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    if (op->kind == OP_STATS && (op->status == OP_NO_QUEUE || op->status == OP_BAD_NAME))
        sqs_reword(sqs, error, SQS_BAD_VALUE, "the dead-letter queue in RedrivePolicy does not exist");
    return true;
}

static bool fail_as_different(struct sqs *sqs, const struct queue_attribute *known, struct http_error *error)
{
    return sqs_reword(sqs, error, "QueueNameExists",
                      "A queue already exists with the same name and a different value for attribute %s",
                      known->name);
}

/* The store compares settings with those of a queue that exists, and leaves labels aside. So the attributes
 * that are kept as labels are compared here. */
static bool differs_in_label(struct sqs *sqs, const struct queue_attribute *known, const struct op *existing)
{
    const struct attribute_change *change = sqs->data;
    const struct op asked = {.settings = (struct setting_pair *)change->op.pairs, .found = change->op.count};
    struct slice given = param_text(change->given, known->name);
    if (!known->is_label || !given.data) return false;
    struct slice current = text_of(sqs, known, existing);
    return !slice_equal(given, current) && !slice_equal(text_of(sqs, known, &asked), current);
}

bool sqs_classify_create(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    if (op->kind != OP_CONFIGURE) return op->status != OP_OK && sqs_classify_attributes(sqs, op, error);
    /* The row may come from another node. */
    bool names_setting = op->status == OP_CONFLICT && (uint64_t)op->position < setting_count;
    const char *setting = names_setting ? setting_table[op->position].name : "";
    for (const struct queue_attribute *known = attributes; known < attributes + COUNT_OF(attributes); known++)
        if (op->status == OP_OK ? differs_in_label(sqs, known, op)
                                : known->setting && strcmp(setting, known->setting) == 0)
            return fail_as_different(sqs, known, error);
    return op->status != OP_OK;
}

bool sqs_create(struct sqs *sqs, const struct json_tree *params)
{
    const struct json_tree *given, *tags;
    if (!sqs_require(sqs, params, "QueueName", &sqs->queue) ||
        !sqs_collection(sqs, params, "Attributes", TREE_OBJECT, &given) ||
        !sqs_collection(sqs, params, param_find(params, "tags") ? "tags" : "Tags", TREE_OBJECT, &tags))
        return false;
    sqs->fifo = queue_name_is_fifo(sqs->queue);
    if (!sqs_name_valid(sqs->queue) ||
        sqs->fifo != slice_equal_nocase(param_text(given, "FifoQueue"), SLICE("true")))
        return sqs_fail(sqs, SQS_BAD_VALUE,
                        "a queue's name is 1 to 80 letters, digits, hyphens and underscores, and ends in "
                        ".fifo if FifoQueue is true");
    return configure(sqs, given, tags, OP_CREATE | OP_IF_NEW);
}

bool sqs_set_attributes(struct sqs *sqs, const struct json_tree *params)
{
    const struct json_tree *given;
    if (!sqs_collection(sqs, params, "Attributes", TREE_OBJECT, &given)) return false;
    return given && given->count ? configure(sqs, given, NULL, OP_MUST_EXIST)
                                 : sqs_missing(sqs, "Attributes");
}

bool sqs_get_attributes(struct sqs *sqs, const struct json_tree *params)
{
    const struct json_tree *names;
    if (!sqs_collection(sqs, params, "AttributeNames", TREE_ARRAY, &names)) return false;
    TREE_FOREACH (name, names)
        if (!slice_equal(name->text, SLICE("All")) && !find(sqs, name->text)) return false;
    return sqs_add_op(sqs, OP_STATS) && sqs_add_op(sqs, OP_CONFIGURE);
}

void sqs_write_attributes(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    const char *stats = (const char *)ops[0].queues;
    const struct json_tree *names = param_find(sqs->params, "AttributeNames");
    struct map_writer map = {to, "Attributes", "Attribute", .key_element = "Name"};
    for (const struct queue_attribute *known = attributes; known < attributes + COUNT_OF(attributes);
         known++) {
        struct slice name = slice_of(known->name);
        if (!sqs_asks_for(names, name) || (known->fifo_only && !sqs->fifo)) continue;
        if (known->kind == NUMBER) {
            write_int_entry(&map, name,
                            (sqs_setting_number(&ops[1], known->setting) + known->unit - 1) / known->unit);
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
