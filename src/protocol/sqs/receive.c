/* receive.c: ReceiveMessage is a lease. */
#include "base/base64.h"
#include "protocol/sqs/attempts.h"
#include "protocol/sqs/digest.h"
#include "protocol/sqs/sqs.h"

/* Marks a body that another protocol put, and that SQS cannot carry as it is. */
#define ENCODING_ATTRIBUTE SLICE("saker.encoding")
/* Where release 0.1.0 stored the MessageGroupId of a message on a standard queue. */
#define OLD_GROUP_ATTRIBUTE SLICE("AWS.MessageGroupId")

enum system_attribute {
    RECEIVE_COUNT,
    FIRST_RECEIVED_AT,
    SENT_AT,
    SENDER,
    TRACE,
    GROUP,
    DEDUPE_KEY,
    SEQUENCE,
    SOURCE,
    SYSTEM_ATTRIBUTES
};

static const struct slice system_names[SYSTEM_ATTRIBUTES] = {
    [RECEIVE_COUNT] = SLICE_INIT("ApproximateReceiveCount"),
    [FIRST_RECEIVED_AT] = SLICE_INIT("ApproximateFirstReceiveTimestamp"),
    [SENT_AT] = SLICE_INIT("SentTimestamp"),
    [SENDER] = SLICE_INIT("SenderId"),
    [TRACE] = SLICE_INIT("AWSTraceHeader"),
    [GROUP] = SLICE_INIT("MessageGroupId"),
    [DEDUPE_KEY] = SLICE_INIT("MessageDeduplicationId"),
    [SEQUENCE] = SLICE_INIT("SequenceNumber"),
    [SOURCE] = SLICE_INIT("DeadLetterQueueSourceArn"),
};

/* What a receive asks for. A long poll keeps this in place of its parameters, so it is small and flat. */
struct receive {
    uint64_t attempt; /* Its key, or 0. */
    int32_t wait, lease_ms;
    uint8_t count;
    uint8_t repeated; /* The messages of an earlier attempt that the operations are about, or 0. */
    uint16_t system;  /* A bit for each system attribute. */
    uint32_t patterns_size;
    char patterns[]; /* For message attributes' names. Each ends in NUL. */
};

static bool read_system_names(struct sqs *sqs, const struct json_tree *params, const char *name,
                              uint16_t *bits)
{
    const struct json_tree *names;
    if (!sqs_collection(sqs, params, name, TREE_ARRAY, &names)) return false;
    for (unsigned i = 0; names && i < SYSTEM_ATTRIBUTES; i++)
        if (sqs_asks_for(names, system_names[i])) *bits |= 1U << i;
    return true;
}

static struct receive *read_receive(struct sqs *sqs, const struct json_tree *params)
{
    int64_t count = 1, wait, lease_ms;
    uint16_t system = 0;
    struct slice attempt = param_text(params, "ReceiveRequestAttemptId");
    const struct json_tree *patterns;
    if (!sqs_number(sqs, params, "MaxNumberOfMessages", 1, SQS_BATCH_MAX, &count) ||
        !sqs_seconds(sqs, params, "WaitTimeSeconds", SQS_WAIT_MAX, &wait) ||
        !sqs_seconds(sqs, params, "VisibilityTimeout", SQS_VISIBILITY_MAX, &lease_ms) ||
        (attempt.size && !sqs_key(sqs, params, "ReceiveRequestAttemptId", &attempt)) ||
        !read_system_names(sqs, params, "AttributeNames", &system) ||
        !read_system_names(sqs, params, "MessageSystemAttributeNames", &system) ||
        !sqs_collection(sqs, params, "MessageAttributeNames", TREE_ARRAY, &patterns))
        return NULL;

    size_t patterns_size = 0;
    TREE_FOREACH (pattern, patterns) patterns_size += pattern->text.size + 1;
    sqs->data_size = (uint32_t)(sizeof(struct receive) + patterns_size);
    struct receive *receive = sqs->data = client_alloc(sqs->client, sqs->data_size);
    if (!receive) return NULL;
    *receive = (struct receive){.attempt = attempt.size ? attempt_key(sqs->queue, attempt) : 0,
                                .wait = (int32_t)wait,
                                .lease_ms = (int32_t)lease_ms,
                                .count = (uint8_t)count,
                                .system = system,
                                .patterns_size = (uint32_t)patterns_size};
    char *at = receive->patterns;
    TREE_FOREACH (pattern, patterns) {
        at = put_slice(at, pattern->text);
        *at++ = '\0';
    }
    return receive;
}

static struct op lease_op(const struct sqs *sqs)
{
    const struct receive *receive = sqs->data;
    return (struct op){.kind = OP_LEASE,
                       .flags = OP_MUST_EXIST,
                       .count = receive->count,
                       .queue = sqs->queue,
                       .fetch = {.wait = receive->wait, .lease_ms = receive->lease_ms}};
}

/* If any message has been deleted, released or delivered again since, it is an ordinary receive after all. */
static bool lease_unless_repeated(struct sqs *sqs, const struct op *ops, struct op *next)
{
    struct receive *receive = sqs->data;
    for (const struct op *renew = ops; renew < ops + 2 * (size_t)receive->repeated; renew += 2) {
        const struct op *read = renew + 1;
        if (renew->status == OP_OK && read->found && read->messages->receipt.id == renew->lease.receipt.id)
            continue;
        /* Otherwise each retry would renew the other leases, yet return nothing. */
        attempt_forget(receive->attempt);
        receive->repeated = 0;
        *next = lease_op(sqs);
        return true;
    }
    return false;
}

/* Each message takes two operations: one renews its lease, and the next reads it. */
static bool repeat_attempt(struct sqs *sqs, const struct receipt *receipts)
{
    const struct receive *receive = sqs->data;
    struct op *op = request_add_ops(sqs->client, 2 * (size_t)receive->repeated);
    if (!op) return false;
    for (size_t i = 0; i < receive->repeated; i++) {
        *op++ = (struct op){.kind = OP_EXTEND,
                            .flags = OP_MUST_EXIST | OP_CHAINED,
                            .queue = sqs->queue,
                            .lease = {.receipt = receipts[i], .ms = receive->lease_ms}};
        *op++ = (struct op){.kind = OP_BROWSE,
                            .flags = i + 1 < receive->repeated ? OP_CHAINED : 0,
                            .count = 1,
                            .queue = sqs->queue,
                            .browse = {.after = receipts[i].id - 1, .states = MESSAGE_LEASED}};
    }
    sqs->then = lease_unless_repeated;
    return true;
}

bool sqs_receive(struct sqs *sqs, const struct json_tree *params)
{
    struct receive *receive = read_receive(sqs, params);
    if (!receive) return false;
    struct receipt receipts[SQS_BATCH_MAX];
    if (receive->attempt)
        receive->repeated = (uint8_t)attempt_recall(receive->attempt, receipts, receive->count);
    if (receive->repeated) return repeat_attempt(sqs, receipts);
    struct op *op = request_add_ops(sqs->client, 1);
    if (op) *op = lease_op(sqs);
    return op;
}

bool sqs_classify_receive(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    (void)sqs, (void)error;
    return op->status != OP_EMPTY && op->status != OP_NO_MESSAGE && op->status != OP_NO_LEASE &&
           op->status != OP_SUPERSEDED;
}

static bool pattern_matches(struct slice pattern, struct slice name)
{
    if (slice_equal(pattern, name) || slice_equal(pattern, SLICE("All")) || slice_equal(pattern, SLICE("*")))
        return true;
    return pattern.size >= 2 && slice_equal(slice_skip(pattern, pattern.size - 2), SLICE(".*")) &&
           slice_starts_with(name, slice_prefix(pattern, pattern.size - 2));
}

bool sqs_asks_for(const struct json_tree *names, struct slice name)
{
    TREE_FOREACH (given, names)
        if (pattern_matches(given->text, name)) return true;
    return false;
}

static bool wants_attribute(const struct receive *receive, struct slice name)
{
    for (struct slice patterns = {receive->patterns, receive->patterns_size}; patterns.size;)
        if (pattern_matches(slice_cut(&patterns, '\0'), name)) return true;
    return false;
}

static void write_system_attributes(struct sqs *sqs, const struct message *message, struct writer *to)
{
    const struct receive *receive = sqs->data;
    char sequence[SQS_SEQUENCE_SIZE];
    const int64_t numbers[SYSTEM_ATTRIBUTES] = {[RECEIVE_COUNT] = message->receipt.delivery,
                                                [FIRST_RECEIVED_AT] = message->first_delivered_at,
                                                [SENT_AT] = message->put_at};
    const struct slice texts[SYSTEM_ATTRIBUTES] = {
        [SENDER] = SLICE(SQS_ACCOUNT),
        [TRACE] = attributes_find(message->attributes, SLICE(SQS_TRACE_ATTRIBUTE)),
        [GROUP] =
            message->group.size ? message->group : attributes_find(message->attributes, OLD_GROUP_ATTRIBUTE),
        [DEDUPE_KEY] = message->dedupe_key,
        [SEQUENCE] = sqs->fifo ? sqs_sequence_number(message->receipt.id, sequence) : SLICE(""),
        [SOURCE] = message->source.size ? sqs_arn(sqs, message->source) : SLICE(""),
    };
    struct map_writer map = {to, "Attributes", "Attribute", .key_element = "Name"};
    for (size_t i = 0; i < SYSTEM_ATTRIBUTES; i++) {
        if (!(receive->system & 1U << i)) continue;
        if (numbers[i]) write_int_entry(&map, system_names[i], numbers[i]);
        if (texts[i].size) write_text_entry(&map, system_names[i], texts[i]);
    }
    write_map_end(&map);
}

/* Gives an attribute from another protocol a type that SQS clients know. False if it is not to be shown. */
static bool adapt_for_sqs(struct attribute *attribute)
{
    struct slice suffix = attribute->type, base = slice_cut(&suffix, '.');
    bool textual = slice_equal(base, SLICE("String")) || slice_equal(base, SLICE("Number"));
    if (!(textual || slice_equal(base, SLICE("Binary"))) || !sqs_text_valid(suffix))
        attribute->type = SLICE("String");
    if (!attribute_is_binary(attribute) && !sqs_text_valid(attribute->value))
        attribute->type = SLICE("Binary");
    return sqs_text_valid(attribute->name) && !slice_starts_with(attribute->name, SLICE("AWS."));
}

static void write_message_attributes(struct sqs *sqs, const struct message *message, bool encoded,
                                     struct writer *to)
{
    const struct receive *receive = sqs->data;
    struct slice wanted = receive->patterns_size ? message->attributes : (struct slice){0};
    struct attribute attribute;
    size_t count = encoded;
    for (struct slice packed = wanted; attributes_next(&packed, &attribute);) count++;
    struct attribute *shown = count ? client_alloc(sqs->client, count * sizeof *shown) : NULL;
    if (!shown) return;

    count = 0;
    if (encoded) shown[count++] = (struct attribute){ENCODING_ATTRIBUTE, SLICE("String"), SLICE("base64")};
    while (attributes_next(&wanted, &attribute))
        if (wants_attribute(receive, attribute.name) && adapt_for_sqs(&attribute) &&
            !(encoded && slice_equal(attribute.name, ENCODING_ATTRIBUTE)))
            shown[count++] = attribute;
    write_attributes_digest(to, "MD5OfMessageAttributes", shown, count);
    struct map_writer map = {to, "MessageAttributes", "MessageAttribute", .key_element = "Name"};
    for (size_t i = 0; i < count; i++) {
        write_entry_start(&map, shown[i].name);
        write_valid_text(to, "DataType", shown[i].type);
        if (attribute_is_binary(&shown[i]))
            write_base64(to, "BinaryValue", shown[i].value);
        else
            write_valid_text(to, "StringValue", shown[i].value);
        write_entry_end(&map);
    }
    write_map_end(&map);
}

static void write_message(struct sqs *sqs, const struct message *message, struct receipt receipt,
                          struct writer *to)
{
    const struct receive *receive = sqs->data;
    char handle[SQS_HANDLE_MAX], id[UUID_TEXT_SIZE];
    struct buffer base64 = {0};
    bool encoded = !sqs_text_valid(message->body);
    if (encoded) base64_add(&base64, message->body);
    if (base64.failed) client_out_of_memory(sqs->client);
    struct slice body = encoded ? buffer_slice(&base64) : message->body;

    write_item_start(to, "Message");
    /* A dead letter keeps its id. A redrive changes it, or a consumer that skips ids it has seen would drop
     * the job. */
    write_word(to, "MessageId", sqs_uuid(sqs, message->receipt.first_id, message->counts.revivals, id));
    write_word(to, "ReceiptHandle", sqs_handle(sqs, receipt, handle));
    write_body_digest(to, "MD5OfBody", body);
    write_valid_text(to, "Body", body);
    if (receive->system) write_system_attributes(sqs, message, to);
    if (encoded || message->attributes.size) write_message_attributes(sqs, message, encoded, to);
    write_item_end(to, "Message");
    if (encoded) buffer_free(&base64);
}

void sqs_write_received(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    const struct receive *receive = sqs->data;
    if (ops->status != OP_OK) {
        if (to->query_json) buffer_add(to->out, SLICE("\"messages\":null"));
        return;
    }
    write_list_start(to, to->query_json ? "messages" : "Messages");
    if (receive->repeated) {
        for (size_t i = 0; i < receive->repeated; i++)
            write_message(sqs, ops[2 * i + 1].messages, ops[2 * i].lease.receipt, to);
    } else {
        for (size_t i = 0; i < ops->found; i++)
            write_message(sqs, &ops->messages[i], ops->messages[i].receipt, to);
        if (receive->attempt) attempt_remember(receive->attempt, ops->messages, ops->found);
    }
    write_list_end(to);
}
