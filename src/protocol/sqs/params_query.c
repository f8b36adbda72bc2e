/* params_query.c: reads a Query form. `Attribute.1.Name=a&Attribute.1.Value=b` first becomes nested maps,
 * one for each dot, and then what JSON calls {"Attributes": {"a": "b"}}. */
#include "protocol/http/url.h"
#include "protocol/sqs/params.h"

static const struct collection {
    const char *numbered, *name;
    const char *key; /* For a map: the member of each entry that names it. */
} collections[] = {
    {"Attribute", "Attributes", "Name"},
    {"AttributeName", "AttributeNames", NULL},
    {"ChangeMessageVisibilityBatchRequestEntry", "Entries", NULL},
    {"DeleteMessageBatchRequestEntry", "Entries", NULL},
    {"MessageAttribute", "MessageAttributes", "Name"},
    {"MessageAttributeName", "MessageAttributeNames", NULL},
    {"MessageAttributeNames", "MessageAttributeNames", NULL},
    {"MessageSystemAttribute", "MessageSystemAttributes", "Name"},
    {"MessageSystemAttributeName", "MessageSystemAttributeNames", NULL},
    {"SendMessageBatchRequestEntry", "Entries", NULL},
    {"Tag", "Tags", "Key"},
    {"TagKey", "TagKeys", NULL},
};

/* Shorter names first, which puts entry 2 before entry 10 however the client sorted them. */
static int compare_names(struct slice a, struct slice b)
{
    return a.size != b.size ? (a.size < b.size ? -1 : 1) : memcmp(a.data, b.data, a.size);
}

static struct json_tree *find_or_add(struct arena *arena, struct json_tree *parent, struct slice name)
{
    struct json_tree **link = &parent->first;
    while (*link && compare_names((*link)->name, name) < 0) link = &(*link)->next;
    if (*link && slice_equal((*link)->name, name)) return *link;
    struct json_tree *added = arena_alloc(arena, sizeof *added);
    if (!added) return NULL;
    *added = (struct json_tree){.name = name, .next = *link, .type = TREE_OBJECT};
    parent->count++;
    return *link = added;
}

static const char *read_form(struct arena *arena, struct slice form, struct json_tree *root, unsigned *count)
{
    enum { LONGEST_NAME = 256 };
    for (struct url_param given; url_next_param(&form, &given);) {
        if (++*count > PARAMS_MAX) return "the request has more than 2000 parameters";
        if (!url_decode_form(&given.name) || !url_decode_form(&given.value))
            return "a % in a parameter must be written %25";
        if (given.name.size == 0 || given.name.size > LONGEST_NAME)
            return "a parameter's name is empty or too long";
        struct json_tree *param = root;
        for (unsigned depth = 0; given.name.size; depth++) {
            if (depth == PARAMS_NESTING_MAX) return "a parameter's name has more than 16 parts";
            param = find_or_add(arena, param, slice_cut(&given.name, '.'));
            if (!param) return params_out_of_memory;
        }
        if (param->text.data && !slice_equal(param->text, given.value)) return "a parameter is given twice";
        param->text = given.value;
        if (!param->first) param->type = TREE_STRING;
    }
    return NULL;
}

static void key_entries(struct json_tree *map, const char *key)
{
    for (struct json_tree *entry = map->first; entry; entry = entry->next) {
        const struct json_tree *value = param_find(entry, "Value");
        struct json_tree keyed = value ? *value : (struct json_tree){.text = SLICE(""), .type = TREE_STRING};
        keyed.name = param_text(entry, key);
        keyed.next = entry->next;
        *entry = keyed;
    }
}

static const char *rename_collections(struct json_tree *parent)
{
    for (struct json_tree *param = parent->first; param; param = param->next) {
        const char *fault = rename_collections(param);
        if (fault) return fault;
        for (const struct collection *kind = collections; kind < collections + COUNT_OF(collections);
             kind++) {
            /* An empty collection comes as its plural, with no value. */
            bool empty =
                !param->first && param->text.size == 0 && slice_equal(param->name, slice_of(kind->name));
            if (!empty && !slice_equal(param->name, slice_of(kind->numbered))) continue;
            if (param->text.size)
                return "the members of a list or map must be numbered, as in AttributeName.1";
            param->name = slice_of(kind->name);
            param->type = kind->key ? TREE_OBJECT : TREE_ARRAY;
            if (kind->key) key_entries(param, kind->key);
            break;
        }
    }
    return NULL;
}

const char *params_read_query(struct arena *arena, struct slice query, struct slice body,
                              struct json_tree *root)
{
    *root = (struct json_tree){.type = TREE_OBJECT};
    unsigned count = 0;
    const char *fault = read_form(arena, query, root, &count);
    if (!fault) fault = read_form(arena, body, root, &count);
    return fault ? fault : rename_collections(root);
}
