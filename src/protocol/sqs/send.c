/* send.c: SendMessage, alone or as a batch's entry. */
#include <ctype.h>
#include <stdlib.h>

#include "base/base64.h"
#include "protocol/sqs/digest.h"
#include "protocol/sqs/sqs.h"

enum { ATTRIBUTES_MAX = 10, ATTRIBUTE_NAME_MAX = 256, TRACE_HEADER_MAX = 1024 };

size_t sqs_size_limit(const struct sqs *sqs)
{
    return MAX(MIB, client_largest_body(sqs->client));
}

/* Amazon takes letters beyond ASCII too. They begin at U+00C0, so a lead byte of 0xC2 is not one. */
static bool is_part_of_letter_or_digit(unsigned char byte)
{
    return isalnum(byte) || (byte >= 0x80 && byte != 0xC2);
}

static bool attribute_name_valid(struct slice name)
{
    if (name.size == 0 || name.size > ATTRIBUTE_NAME_MAX || name.data[name.size - 1] == '.' ||
        slice_equal_nocase(slice_prefix(name, strlen("AWS.")), SLICE("AWS.")) ||
        slice_equal_nocase(slice_prefix(name, strlen("Amazon.")), SLICE("Amazon.")))
        return false;
    for (size_t i = 0; i < name.size; i++) {
        char letter = name.data[i];
        bool lone_dot = letter == '.' && i > 0 && name.data[i - 1] != '.';
        if (!is_part_of_letter_or_digit((unsigned char)letter) && letter != '_' && letter != '-' && !lone_dot)
            return false;
    }
    return sqs_text_valid(name);
}

static bool is_number(struct slice text)
{
    char copy[200] = "", *end;
    if (text.size >= sizeof copy) return false;
    memcpy(copy, text.data, text.size);
    (void)strtod(copy, &end);
    return end == copy + text.size && strspn(copy, "0123456789+-.eE") == text.size;
}

static bool read_attribute(struct sqs *sqs, const struct json_tree *given, struct attribute *attribute)
{
    *attribute = (struct attribute){.name = given->name, .type = param_text(given, "DataType")};
    struct slice suffix = attribute->type, base = slice_cut(&suffix, '.');
    bool binary = slice_equal(base, SLICE("Binary")), number = slice_equal(base, SLICE("Number"));
    struct slice *value = &attribute->value;
    const char *fault = NULL;
    *value = param_text(given, binary ? "BinaryValue" : "StringValue");
    if (!(binary || number || slice_equal(base, SLICE("String"))) ||
        attribute->type.size > ATTRIBUTE_NAME_MAX || !sqs_text_valid(suffix))
        fault = "needs a DataType of String, Number or Binary, with an optional .suffix";
    else if (value->size == 0)
        return sqs_fail(sqs, SQS_BAD_VALUE,
                        "Message (user) attribute '%.*s' must contain a non-empty value of type '%.*s'.",
                        HTTP_QUOTE(given->name), SLICE_ARGS(base));
    else if (binary ? !base64_decode(*value, (char *)value->data, value) : !sqs_text_valid(*value))
        fault = "holds characters that are not allowed";
    else if (number && !is_number(*value))
        fault = "is not a number";
    return !fault ||
           sqs_fail(sqs, SQS_BAD_VALUE, "the message attribute '%.*s' %s", HTTP_QUOTE(given->name), fault);
}

static bool read_attributes(struct sqs *sqs, const struct json_tree *params, struct buffer *packed,
                            size_t *size)
{
    const struct json_tree *map;
    if (!sqs_collection(sqs, params, "MessageAttributes", TREE_OBJECT, &map)) return false;
    if (map && map->count > ATTRIBUTES_MAX)
        return sqs_fail(sqs, SQS_BAD_VALUE, "a message has at most %d attributes, not %u", ATTRIBUTES_MAX,
                        map->count);
    TREE_FOREACH (given, map) {
        if (!attribute_name_valid(given->name))
            return sqs_fail(
                sqs, SQS_BAD_VALUE,
                "'%.*s' cannot name a message attribute: use letters, digits, _, - and lone inner "
                "dots, and no AWS. or Amazon. prefix",
                HTTP_QUOTE(given->name));
        for (const struct json_tree *later = given->next; later; later = later->next)
            if (slice_equal(later->name, given->name))
                return sqs_fail(sqs, SQS_BAD_VALUE, "the message attribute '%.*s' is repeated",
                                HTTP_QUOTE(given->name));
        struct attribute attribute;
        if (!read_attribute(sqs, given, &attribute)) return false;
        *size += attribute.name.size + attribute.type.size + attribute.value.size;
        attributes_add(packed, &attribute);
    }
    return true;
}

static bool read_system_attributes(struct sqs *sqs, const struct json_tree *params, struct buffer *packed)
{
    const struct json_tree *map;
    if (!sqs_collection(sqs, params, "MessageSystemAttributes", TREE_OBJECT, &map)) return false;
    if (!map || map->count == 0) {
        /* Stored with no type, so that the reply can tell it from one that the client gave, which gets a
         * digest. */
        if (sqs->trace.size && sqs->trace.size <= TRACE_HEADER_MAX && sqs_text_valid(sqs->trace))
            attributes_add(packed,
                           &(struct attribute){.name = SLICE(SQS_TRACE_ATTRIBUTE), .value = sqs->trace});
        return true;
    }
    if (map->count > 1 || !slice_equal(map->first->name, SLICE("AWSTraceHeader")) ||
        !slice_equal(param_text(map->first, "DataType"), SLICE("String")))
        return sqs_fail(sqs, SQS_BAD_VALUE, "the only system attribute is AWSTraceHeader, a String");
    struct attribute trace;
    if (!read_attribute(sqs, map->first, &trace)) return false;
    trace.name = SLICE(SQS_TRACE_ATTRIBUTE);
    attributes_add(packed, &trace);
    return true;
}

static bool read_ordering(struct sqs *sqs, const struct json_tree *params, struct draft_options *options)
{
    int64_t delay = -1;
    if (!sqs_number(sqs, params, "DelaySeconds", 0, OP_TIME_MAX / SECOND_MS, &delay) ||
        !sqs_key(sqs, params, "MessageGroupId", &options->group) ||
        !sqs_key(sqs, params, "MessageDeduplicationId", &options->dedupe_key))
        return false;
    if (sqs->fifo) {
        options->key_from_content = !options->dedupe_key.data;
        if (delay > 0)
            return sqs_bad_value(sqs, "DelaySeconds", param_text(params, "DelaySeconds"),
                                 "The request include parameter that is not valid for this queue type.");
        return true;
    }
    if (options->dedupe_key.data)
        return sqs_fail(sqs, SQS_BAD_VALUE, "MessageDeduplicationId is only for FIFO queues");
    if (delay >= 0) options->delay = delay * SECOND_MS;
    options->is_tenant = options->group.size;
    return true;
}

static bool read_options(struct sqs *sqs, const struct json_tree *params, struct draft *draft, size_t *size)
{
    struct draft_options options = {.delay = OP_FROM_SETTINGS};
    struct buffer packed = {0};
    bool valid = read_ordering(sqs, params, &options) && read_attributes(sqs, params, &packed, size) &&
                 read_system_attributes(sqs, params, &packed);
    if (packed.size || packed.failed) options.attributes = client_keep(sqs->client, &packed);
    if (!valid || (!options.group.size && options.delay == OP_FROM_SETTINGS && !options.attributes.size))
        return valid;
    if (options.key_from_content) {
        char digest[SHA256_TEXT_SIZE];
        format_sha256(draft->body, digest);
        options.dedupe_key = client_copy(sqs->client, (struct slice){digest, sizeof digest});
    }
    draft->options =
        (const void *)client_copy(sqs->client, (struct slice){(const char *)&options, sizeof options}).data;
    return draft->options;
}

/* A FIFO batch is one put. Only the store knows whether an entry needs a dedupe key, and to store the others
 * without it would leave a gap in their group. */
static bool add_to_put(struct sqs *sqs, const struct draft *draft)
{
    if (!sqs->is_one_put) {
        sqs->is_one_put = sqs->fifo && sqs->action->entry;
        struct draft *drafts =
            client_alloc(sqs->client, (sqs->is_one_put ? SQS_BATCH_MAX : 1) * sizeof *drafts);
        struct op *op = drafts ? sqs_add_op(sqs, OP_PUT) : NULL;
        if (!op) return sqs->is_one_put = false;
        op->put.drafts = drafts;
    }
    const struct request *request = client_newest(sqs->client);
    struct op *put = request_ops(sqs->client, request) + request->op_count - 1;
    put->put.drafts[put->count++] = *draft;
    return true;
}

static bool fail_without_group(struct sqs *sqs)
{
    sqs->spoils_batch = true;
    return sqs->action->entry ? sqs_fail(sqs, SQS_BAD_VALUE, SQS_MISSING, "MessageGroupId")
                              : sqs_missing(sqs, "MessageGroupId");
}

bool sqs_send(struct sqs *sqs, const struct json_tree *params)
{
    struct draft draft = {0};
    if (sqs->fifo && !param_text(params, "MessageGroupId").data) return fail_without_group(sqs);
    if (!sqs_require(sqs, params, "MessageBody", &draft.body)) return false;
    if (!sqs_text_valid(draft.body))
        return sqs_fail(sqs, "InvalidMessageContents",
                        "a body is UTF-8 with no control characters but tab, LF and CR");
    size_t size = draft.body.size;
    /* Most messages have only a body, beside a queue's URL or an entry's Id. */
    bool bare = !sqs->fifo && !sqs->trace.size && params->count == 2 &&
                param_find(params, sqs->action->entry ? "Id" : "QueueUrl");
    if (!bare && !read_options(sqs, params, &draft, &size)) return false;
    sqs->bytes += size;
    if (size > sqs_size_limit(sqs))
        return sqs_fail(sqs, SQS_BAD_VALUE,
                        "One or more parameters are invalid. Reason: Message must be shorter than %zu bytes.",
                        sqs_size_limit(sqs));
    return add_to_put(sqs, &draft);
}

bool sqs_classify_send(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    if (op->status == OP_NO_DEDUPE_KEY)
        sqs_reword(sqs, error, SQS_BAD_VALUE,
                   "The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId "
                   "provided explicitly");
    return true;
}

struct slice sqs_sequence_number(int64_t id, char text[SQS_SEQUENCE_SIZE])
{
    /* Always 20 digits, so that they sort as text too. */
    uint64_t number = UINT64_C(14000000000000000000) + (uint64_t)id;
    for (size_t i = SQS_SEQUENCE_SIZE; i--; number /= 10) text[i] = (char)('0' + number % 10);
    return (struct slice){text, SQS_SEQUENCE_SIZE};
}

void sqs_write_sent(struct sqs *sqs, const struct op *op, struct writer *to)
{
    const struct draft *draft = op->put.drafts;
    char id[UUID_TEXT_SIZE];
    write_word(to, "MessageId", sqs_uuid(sqs, draft->id, 0, id));
    write_body_digest(to, "MD5OfMessageBody", draft->body);
    if (!draft->options) return;

    struct attribute attributes[ATTRIBUTES_MAX], attribute;
    size_t count = 0;
    for (struct slice packed = draft->options->attributes; attributes_next(&packed, &attribute);) {
        if (slice_equal(attribute.name, SLICE(SQS_TRACE_ATTRIBUTE))) {
            attribute.name = SLICE("AWSTraceHeader");
            if (attribute.type.size)
                write_attributes_digest(to, "MD5OfMessageSystemAttributes", &attribute, 1);
        } else {
            attributes[count++] = attribute;
        }
    }
    write_attributes_digest(to, "MD5OfMessageAttributes", attributes, count);
    char text[SQS_SEQUENCE_SIZE];
    if (sqs->fifo) write_word(to, "SequenceNumber", sqs_sequence_number(draft->id, text));
}
