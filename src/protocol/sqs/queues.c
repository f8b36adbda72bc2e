/* queues.c: finding, listing, emptying and tagging queues. A tag is a label. */
#include <stdlib.h>

#include "protocol/sqs/sqs.h"
#include "queue/settings.h"

enum { PAGE_MAX = 1000, UNPAGED_MAX = 10000, TAG_KEY_MAX = 128, TAG_VALUE_MAX = 256 };

bool sqs_get_url(struct sqs *sqs, const struct json_tree *params)
{
    return sqs_require(sqs, params, "QueueName", &sqs->queue) && sqs_add_op(sqs, OP_STATS);
}

void sqs_write_url(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    (void)ops;
    write_text(to, "QueueUrl", sqs_url(sqs, sqs->queue));
}

/* Each page is one step of the store's scan, and NextToken is the scan's cursor. */
static bool read_page(struct sqs *sqs, const struct json_tree *params, struct op *op)
{
    int64_t most = UNPAGED_MAX, cursor = 0;
    struct slice token = param_text(params, "NextToken");
    if (!sqs_number(sqs, params, "MaxResults", 1, PAGE_MAX, &most)) return false;
    if (token.size && (!slice_to_int(token, &cursor) || cursor < 0))
        return sqs_fail(sqs, SQS_BAD_VALUE, "'%.*s' is not a NextToken from %s", HTTP_QUOTE(token),
                        sqs->action->name);
    *op = (struct op){.kind = OP_LIST, .flags = OP_NO_TOTALS, .count = (uint32_t)most, .cursor = cursor};
    return true;
}

static bool add_listing(struct sqs *sqs, struct op listing)
{
    client_barrier(sqs->client); /* So that a pipeline of them lets others in between. */
    struct op *op = request_add_ops(sqs->client, 1);
    if (op) *op = listing;
    return op;
}

bool sqs_list(struct sqs *sqs, const struct json_tree *params)
{
    struct op listing = {0};
    if (!read_page(sqs, params, &listing)) return false;
    listing.queue = param_text(params, "QueueNamePrefix");
    return add_listing(sqs, listing);
}

bool sqs_list_sources(struct sqs *sqs, const struct json_tree *params)
{
    struct op listing = {0};
    if (!read_page(sqs, params, &listing) || !sqs_add_op(sqs, OP_STATS)) return false;
    listing.sources_of = sqs->queue;
    return add_listing(sqs, listing);
}

/* Writes the listed names that SQS allows, in order. */
static void write_page(struct sqs *sqs, const struct op *op, const char *member, bool even_if_empty,
                       struct writer *to)
{
    struct slice *names = client_alloc(sqs->client, op->found * sizeof *names);
    size_t count = 0;
    if (!names) return;
    for (size_t i = 0; i < op->found; i++)
        if (sqs_name_valid(op->queues[i].name)) names[count++] = op->queues[i].name;
    qsort(names, count, sizeof *names, slice_compare_items);
    if (count || even_if_empty) {
        write_list_start(to, member);
        for (size_t i = 0; i < count; i++) write_text_item(to, "QueueUrl", sqs_url(sqs, names[i]));
        write_list_end(to);
    }
    char digits[DECIMAL_ROOM];
    struct slice cursor = {digits, (size_t)(put_decimal(digits, (uint64_t)op->number) - digits)};
    if (op->number) write_word(to, "NextToken", cursor);
}

void sqs_write_list(struct sqs *sqs, const struct op *op, struct writer *to)
{
    write_page(sqs, op, to->query_json ? "queueUrls" : "QueueUrls", false, to);
}

void sqs_write_sources(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    write_page(sqs, &ops[1], "queueUrls", true, to);
}

bool sqs_on_queue(struct sqs *sqs, const struct json_tree *params)
{
    (void)params;
    struct op *op = sqs_add_op(sqs, sqs->action->kind);
    if (op) op->flags |= sqs->action->flags;
    return op;
}

const struct setting_pair *sqs_find_setting(const struct op *op, const char *name)
{
    for (size_t i = 0; i < op->found; i++)
        if (slice_equal(op->settings[i].name, slice_of(name))) return &op->settings[i];
    return NULL;
}

struct slice sqs_setting(const struct op *op, const char *name)
{
    const struct setting_pair *pair = sqs_find_setting(op, name);
    return pair ? pair->value : (struct slice){0};
}

int64_t sqs_setting_number(const struct op *op, const char *name)
{
    int64_t number;
    return slice_to_int(sqs_setting(op, name), &number) ? number : 0;
}

/* Limits count characters, which take up to four bytes. */
static bool fits(struct slice text, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) count += (text.data[i] & 0xC0) != 0x80;
    return count <= most && sqs_text_valid(text);
}

bool sqs_add_tags(struct sqs *sqs, const struct json_tree *tags, struct setting_pair **end)
{
    TREE_FOREACH (tag, tags) {
        bool removing = tags->type == TREE_ARRAY;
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

static bool change_tags(struct sqs *sqs, const struct json_tree *params, const char *name,
                        enum tree_type type)
{
    const struct json_tree *tags;
    if (!sqs_collection(sqs, params, name, type, &tags)) return false;
    if (!tags || tags->count == 0) return sqs_missing(sqs, name);
    struct setting_pair *pairs = client_alloc(sqs->client, tags->count * sizeof *pairs), *end = pairs;
    struct op *op = pairs && sqs_add_tags(sqs, tags, &end) ? sqs_add_op(sqs, OP_CONFIGURE) : NULL;
    if (!op) return false;
    op->pairs = pairs;
    op->count = tags->count;
    return true;
}

bool sqs_tag(struct sqs *sqs, const struct json_tree *params)
{
    return change_tags(sqs, params, "Tags", TREE_OBJECT);
}

bool sqs_untag(struct sqs *sqs, const struct json_tree *params)
{
    return change_tags(sqs, params, "TagKeys", TREE_ARRAY);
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

bool sqs_refuse_permissions(struct sqs *sqs, const struct json_tree *params)
{
    (void)params;
    return sqs_fail(sqs, "UnsupportedOperation",
                    "a queue's policy grants nothing on saker: give each client a token with its own rights");
}
