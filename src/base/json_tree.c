/* json_tree.c: builds the tree from yajl's events, which hand over strings where they lie. */
#include "base/json_tree.h"

#include <setjmp.h>
#include <stdlib.h>
#include <yajl/yajl_parse.h>

#include "base/hex.h"
#include "base/json.h"

enum { YAJL_USUAL_MEMORY = 8 << 10, FEW_MEMBERS = 16, DIGITS_THAT_FIT = 18 };

struct tree_reader {
    struct slice input, name;
    struct arena *arena; /* For the tree alone, which its owner may keep for long. */
    struct arena for_yajl;
    struct tree_rules rules;
    struct json_tree *root;
    bool has_root;
    struct level {
        struct json_tree *parent, **link;
    } open[TREE_NESTING_MAX];
    unsigned depth, values;
    enum tree_status fault; /* Why a callback stopped yajl, if one does. */
    /* yajl checks no allocation. All of its memory is in an arena, so a failure can just jump out of it. */
    jmp_buf no_memory;
};

static void *allocate(struct tree_reader *in, struct arena *arena, size_t size)
{
    void *memory = arena_alloc(arena, size);
    if (!memory) longjmp(in->no_memory, 1);
    return memory;
}

/* Each block is preceded by its size, so that a later call knows how much to copy. */
static void *reallocate(void *context, void *old, size_t size)
{
    struct tree_reader *in = context;
    uint64_t *block = allocate(in, &in->for_yajl, sizeof *block + size);
    *block++ = size;
    return old ? memcpy(block, old, MIN(((uint64_t *)old)[-1], size)) : block;
}

static void *allocate_growable(void *context, size_t size)
{
    return reallocate(context, NULL, size);
}

static void leave_in_arena(void *context, void *memory)
{
    (void)context, (void)memory;
}

/* Returns text that lasts as long as the tree. Text that had escapes is in a buffer that yajl reuses, so it
 * is copied. */
static struct slice keep(struct tree_reader *in, const void *text, size_t size)
{
    if ((uintptr_t)text - (uintptr_t)in->input.data < in->input.size) return (struct slice){text, size};
    return (struct slice){memcpy(allocate(in, in->arena, size), text, size), size};
}

static struct json_tree *add(struct tree_reader *in, enum tree_type type, struct slice text)
{
    if (in->depth == 0) {
        in->has_root = true;
        *in->root = (struct json_tree){.text = text, .type = type};
        return in->root;
    }
    if (++in->values > in->rules.values_max) {
        in->fault = TREE_TOO_MANY;
        return NULL;
    }
    struct level *level = &in->open[in->depth - 1];
    struct json_tree *value = *level->link = allocate(in, in->arena, sizeof *value);
    *value = (struct json_tree){.name = in->name, .text = text, .type = type};
    in->name = (struct slice){0};
    level->link = &value->next;
    level->parent->count++;
    return value;
}

static int on_null(void *in)
{
    return add(in, TREE_NULL, (struct slice){0}) != NULL;
}

static int on_boolean(void *in, int value)
{
    return add(in, TREE_BOOLEAN, value ? SLICE("true") : SLICE("false")) != NULL;
}

static bool is_too_large(struct slice number)
{
    int64_t ignored;
    if (number.size <= DIGITS_THAT_FIT || slice_to_int(number, &ignored)) return false;
    for (size_t i = 0; i < number.size; i++)
        if (strchr(".eE", number.data[i])) return false;
    return true;
}

static int on_number(void *context, const char *text, size_t size)
{
    struct tree_reader *in = context;
    if (in->rules.is_strict && is_too_large((struct slice){text, size})) return false;
    return add(in, TREE_NUMBER, keep(in, text, size)) != NULL;
}

static int on_string(void *in, const unsigned char *text, size_t size)
{
    return add(in, TREE_STRING, keep(in, text, size)) != NULL;
}

static int on_name(void *context, const unsigned char *text, size_t size)
{
    struct tree_reader *in = context;
    in->name = keep(in, text, size);
    /* Only an escape can give a NUL, and a name that had one was copied. */
    return in->name.data == (const char *)text || !in->rules.is_strict || !memchr(text, '\0', size);
}

static int descend(struct tree_reader *in, enum tree_type type)
{
    if (in->depth == in->rules.nesting_max) {
        in->fault = TREE_TOO_DEEP;
        return false;
    }
    struct json_tree *parent = add(in, type, (struct slice){0});
    if (parent) in->open[in->depth++] = (struct level){parent, &parent->first};
    return parent != NULL;
}

static int on_map(void *in)
{
    return descend(in, TREE_OBJECT);
}

static int on_list(void *in)
{
    return descend(in, TREE_ARRAY);
}

static bool names_differ(struct tree_reader *in, const struct json_tree *object)
{
    if (object->count <= FEW_MEMBERS) {
        TREE_FOREACH (member, object)
            for (const struct json_tree *later = member->next; later; later = later->next)
                if (slice_equal(member->name, later->name)) return false;
        return true;
    }
    struct slice *names = allocate(in, &in->for_yajl, object->count * sizeof *names), *end = names;
    TREE_FOREACH (member, object) *end++ = member->name;
    qsort(names, object->count, sizeof *names, slice_compare_items);
    for (size_t i = 1; i < object->count; i++)
        if (slice_equal(names[i - 1], names[i])) return false;
    return true;
}

static int on_end(void *context)
{
    struct tree_reader *in = context;
    const struct json_tree *closed = in->open[--in->depth].parent;
    return !in->rules.is_strict || closed->type != TREE_OBJECT || names_differ(in, closed);
}

/* yajl would turn half a surrogate pair into other text, and say nothing. */
static bool surrogates_are_paired(struct slice text)
{
    const char *low_due = NULL;
    for (slice_cut(&text, '\\'); text.size; slice_cut(&text, '\\')) {
        bool in_range = text.size > 2 && text.data[0] == 'u' && hex_value(text.data[1]) == 0xD;
        int next = in_range ? hex_value(text.data[2]) : 0;
        if (next >= 0xC ? text.data != low_due : low_due != NULL) return false;
        low_due = next >= 0x8 && next < 0xC ? slice_prefix(text, strlen("uD800\\")).size + text.data : NULL;
        text = slice_skip(text, 1);
    }
    return !low_due;
}

static enum tree_status parse(struct tree_reader *in)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_map,
        .yajl_map_key = on_name,
        .yajl_end_map = on_end,
        .yajl_start_array = on_list,
        .yajl_end_array = on_end,
    };
    if (setjmp(in->no_memory)) return TREE_NO_MEMORY;
    yajl_handle parser =
        yajl_alloc(&callbacks, &(yajl_alloc_funcs){allocate_growable, reallocate, leave_in_arena, in}, in);
    yajl_config(parser, yajl_dont_validate_strings, 1);
    /* Its own check of what follows the root lets an open string pass. */
    yajl_config(parser, yajl_allow_trailing_garbage, 1);
    if (yajl_parse(parser, (const unsigned char *)in->input.data, in->input.size) != yajl_status_ok)
        return in->fault;
    struct slice rest = slice_trim(slice_skip(in->input, yajl_get_bytes_consumed(parser)));
    /* A number alone might have gone on. */
    if (!in->has_root && yajl_complete_parse(parser) != yajl_status_ok) return in->fault;
    return in->depth == 0 && rest.size == 0 ? TREE_OK : TREE_MALFORMED;
}

enum tree_status tree_read(struct arena *arena, struct slice text, struct tree_rules rules,
                           struct json_tree *root)
{
    *root = (struct json_tree){0};
    if (text.size == 0) return TREE_MALFORMED;
    _Alignas(ARENA_ALIGNMENT) char room[YAJL_USUAL_MEMORY];
    struct tree_reader in = {.input = text,
                             .arena = arena,
                             .for_yajl = {.next = room, .left = sizeof room},
                             .rules = rules,
                             .root = root,
                             .fault = TREE_MALFORMED};
    enum tree_status status = parse(&in);
    arena_free(&in.for_yajl);
    /* The limits come first, so that a text which is refused for another cause is safe to explain. */
    if (status != TREE_OK && status != TREE_MALFORMED) return status;
    if (!slice_is_utf8(text)) return TREE_NOT_UTF8;
    if (!surrogates_are_paired(text)) return TREE_HALF_SURROGATE;
    if (rules.is_strict && (memchr(text.data, '\v', text.size) || memchr(text.data, '\f', text.size)))
        return TREE_MALFORMED;
    return status;
}

json_error_t tree_explain(struct slice text, size_t flags)
{
    /* Jansson passes over a NUL after a number, and would read on where yajl has counted nothing. */
    const char *nul = text.size ? memchr(text.data, '\0', text.size) : NULL;
    if (nul) text.size = (size_t)(nul - text.data) + 1;
    json_error_t error = {0};
    json_t *root = json_loadb(text.size ? text.data : "", text.size,
                              JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | flags, &error);
    if (root) {
        error = (json_error_t){.line = 1, .column = error.position};
        if (nul)
            strcpy(error.text, "a NUL byte follows the value");
        else
            snprintf(error.text, sizeof error.text, "it nests more than %d deep", TREE_NESTING_MAX);
    }
    json_decref(root);
    return error;
}

void tree_write_member(struct buffer *out, const struct json_tree *member)
{
    json_add_comma(out);
    json_add_utf8(out, member->name);
    buffer_add_char(out, ':');
    tree_write(out, member);
}

void tree_write(struct buffer *out, const struct json_tree *value)
{
    switch (value->type) {
    case TREE_NULL: buffer_add(out, SLICE("null")); break;
    case TREE_BOOLEAN:
    case TREE_NUMBER: buffer_add(out, value->text); break;
    case TREE_STRING: json_add_utf8(out, value->text); break;
    case TREE_ARRAY:
        buffer_add_char(out, '[');
        TREE_FOREACH (element, value) {
            json_add_comma(out);
            tree_write(out, element);
        }
        buffer_add_char(out, ']');
        break;
    case TREE_OBJECT:
        buffer_add_char(out, '{');
        TREE_FOREACH (member, value) tree_write_member(out, member);
        buffer_add_char(out, '}');
    }
}
