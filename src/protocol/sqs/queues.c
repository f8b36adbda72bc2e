/* queues.c: finding, listing, emptying and tagging queues. A tag is a label. */
#include <stdlib.h>

#include "protocol/sqs/sqs.h"
#include "queue/settings.h"

enum { PAGE_MAX = 1000, TAG_KEY_MAX = 128, TAG_VALUE_MAX = 256 };

bool sqs_get_url(struct sqs *sqs, const struct param *params)
{
    return sqs_require(sqs, params, "QueueName", &sqs->queue) && sqs_add_op(sqs, OP_STATS);
}

void sqs_write_url(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    (void)ops;
    write_text(to, "QueueUrl", sqs_url(sqs, sqs->queue));
}

/* Each page is one step of the store's scan, and NextToken is the scan's cursor. */
bool sqs_list(struct sqs *sqs, const struct param *params)
{
    int64_t most = 0, cursor = 0;
    struct slice token = param_text(params, "NextToken");
    if (!sqs_number(sqs, params, "MaxResults", 1, PAGE_MAX, &most)) return false;
    if (token.size && (!slice_to_int(token, &cursor) || cursor < 0))
        return sqs_fail(sqs, SQS_BAD_VALUE, "'%.*s' is not a NextToken from ListQueues", HTTP_QUOTE(token));
    struct op *op = request_add_ops(sqs->client, 1);
    if (!op) return false;
    *op =
        (struct op){.kind = OP_LIST, .count = (uint32_t)most, .queue = param_text(params, "QueueNamePrefix")};
    op->cursor = cursor;
    return true;
}

/* A dead-letter queue has few sources, so most steps of a scan would be empty. Each page scans all queues
 * instead, and its last name is the NextToken. */
bool sqs_list_sources(struct sqs *sqs, const struct param *params)
{
    int64_t most;
    struct op *op = sqs_number(sqs, params, "MaxResults", 1, PAGE_MAX, &most) && sqs_add_op(sqs, OP_STATS)
                        ? request_add_ops(sqs->client, 1)
                        : NULL;
    if (op) op->kind = OP_LIST;
    return op;
}

static int compare_names(const void *a, const void *b)
{
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

struct name_list {
    struct slice *names;
    size_t count;
};

/* The listed names that SQS allows, in order, from just past `after`. If the request has a queue, only those
 * of its sources. */
static struct name_list sort_names(struct sqs *sqs, const struct op *op, struct slice after)
{
    struct name_list list = {client_alloc(sqs->client, op->found * sizeof *list.names), 0};
    if (!list.names) return list;
    for (size_t i = 0; i < op->found; i++) {
        const struct queue_stats *queue = &op->queues[i];
        if (sqs_name_valid(queue->name) && slice_compare(queue->name, after) > 0 &&
            (!sqs->queue.size || slice_equal(queue->dead_letter_queue, sqs->queue)))
            list.names[list.count++] = queue->name;
    }
    qsort(list.names, list.count, sizeof *list.names, compare_names);
    return list;
}

static void write_urls(struct sqs *sqs, struct name_list list, const char *member, struct writer *to)
{
    write_list_start(to, member);
    for (size_t i = 0; i < list.count; i++) write_text_item(to, "QueueUrl", sqs_url(sqs, list.names[i]));
    write_list_end(to);
}

void sqs_write_list(struct sqs *sqs, const struct op *op, struct writer *to)
{
    struct name_list list = sort_names(sqs, op, SLICE(""));
    if (list.count) write_urls(sqs, list, "QueueUrls", to);
    char digits[DECIMAL_ROOM];
    struct slice cursor = {digits, (size_t)(put_decimal(digits, (uint64_t)op->number) - digits)};
    if (op->number) write_word(to, "NextToken", cursor);
}

void sqs_write_sources(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    struct name_list list = sort_names(sqs, &ops[1], param_text(sqs->params, "NextToken"));
    int64_t most;
    bool cut = slice_to_int(param_text(sqs->params, "MaxResults"), &most) && (size_t)most < list.count;
    if (cut) list.count = (size_t)most;
    write_urls(sqs, list, "queueUrls", to);
    if (cut) write_word(to, "NextToken", list.names[list.count - 1]);
}

bool sqs_on_queue(struct sqs *sqs, const struct param *params)
{
    (void)params;
    struct op *op = sqs_add_op(sqs, sqs->action->kind);
    if (op) op->flags |= sqs->action->flags;
    return op;
}

struct slice sqs_setting(const struct op *op, const char *name)
{
    for (size_t i = 0; i < op->found; i++)
        if (slice_equal(op->settings[i].name, slice_of(name))) return op->settings[i].value;
    return (struct slice){0};
}

/* Limits count characters, which take up to four bytes. */
static bool fits(struct slice text, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) count += (text.data[i] & 0xC0) != 0x80;
    return count <= most && sqs_text_valid(text);
}

bool sqs_add_tags(struct sqs *sqs, const struct param *tags, struct setting_pair **end)
{
    PARAM_FOREACH (tag, tags) {
        bool removing = tags->type == PARAM_LIST;
        struct slice key = removing ? tag->text : tag->name;
        if (key.size == 0 || !fits(key, TAG_KEY_MAX) ||
            slice_equal_nocase(slice_prefix(key, strlen("aws:")), SLICE("aws:")))
            return sqs_fail(sqs, SQS_BAD_VALUE,
                            "a tag's key is 1 to %d characters, and does not begin with aws:", TAG_KEY_MAX);
        if (!removing && (!tag->text.data || !fits(tag->text, TAG_VALUE_MAX)))
            return sqs_fail(sqs, SQS_BAD_VALUE, "a tag's value is text of at most %d characters",
                            TAG_VALUE_MAX);
        struct buffer name = {0};
        buffer_add(&name, SLICE(SETTING_LABEL_PREFIX));
        buffer_add(&name, key);
        *(*end)++ = (struct setting_pair){.name = client_keep(sqs->client, &name),
                                          .value = removing ? (struct slice){0} : tag->text};
    }
    return true;
}

static bool change_tags(struct sqs *sqs, const struct param *params, const char *name, enum param_type type)
{
    const struct param *tags;
    if (!sqs_collection(sqs, params, name, type, &tags)) return false;
    if (!tags || tags->count == 0) return sqs_missing(sqs, name);
    struct setting_pair *pairs = client_alloc(sqs->client, tags->count * sizeof *pairs), *end = pairs;
    struct op *op = pairs && sqs_add_tags(sqs, tags, &end) ? sqs_add_op(sqs, OP_CONFIGURE) : NULL;
    if (!op) return false;
    op->pairs = pairs;
    op->count = tags->count;
    return true;
}

bool sqs_tag(struct sqs *sqs, const struct param *params)
{
    return change_tags(sqs, params, "Tags", PARAM_MAP);
}

bool sqs_untag(struct sqs *sqs, const struct param *params)
{
    return change_tags(sqs, params, "TagKeys", PARAM_LIST);
}

void sqs_write_tags(struct sqs *sqs, const struct op *op, struct writer *to)
{
    (void)sqs;
    const struct slice prefix = SLICE(SETTING_LABEL_PREFIX);
    struct map_writer map = {to, "Tags", "Tag", .key_element = "Key"};
    for (size_t i = 0; i < op->found; i++)
        if (slice_starts_with(op->settings[i].name, prefix) &&
            !slice_starts_with(op->settings[i].name, SLICE(SQS_OWN_LABEL)))
            write_text_entry(&map, slice_skip(op->settings[i].name, prefix.size), op->settings[i].value);
    write_map_end(&map);
}

bool sqs_refuse_permissions(struct sqs *sqs, const struct param *params)
{
    (void)params;
    return sqs_fail(sqs, "UnsupportedOperation",
                    "saker has no queue policies: give each client a token with its own rights");
}
