/* params_json.c: reads JSON through yajl, which hands over strings where they lie. Every send passes through
 * here, and a tree from Jansson would cost more than all the rest of a batch. */
#include <setjmp.h>
#include <yajl/yajl_parse.h>

#include "base/hex.h"
#include "protocol/sqs/params.h"

const char params_out_of_memory[] = "out of memory";

enum { YAJL_USUAL_MEMORY = 8 << 10 };

struct params_reader {
    struct slice input, name;
    struct arena *arena; /* For the tree, which a long poll keeps. */
    struct arena for_yajl;
    struct param *root;
    struct level {
        struct param *parent, **link;
    } open[PARAMS_NESTING_MAX];
    unsigned depth, values;
    const char *fault;
    /* yajl checks no allocation. All of its memory is in an arena, so a failure can just jump out of it. */
    jmp_buf no_memory;
};

static void *allocate(struct params_reader *in, struct arena *arena, size_t size)
{
    void *memory = arena_alloc(arena, size);
    if (!memory) longjmp(in->no_memory, 1);
    return memory;
}

/* Each block is preceded by its size, so that a later call knows how much to copy. */
static void *reallocate(void *context, void *old, size_t size)
{
    struct params_reader *in = context;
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
static struct slice keep(struct params_reader *in, const void *text, size_t size)
{
    if ((uintptr_t)text - (uintptr_t)in->input.data < in->input.size) return (struct slice){text, size};
    return (struct slice){memcpy(allocate(in, in->arena, size), text, size), size};
}

static struct param *add(struct params_reader *in, enum param_type type, struct slice text)
{
    if (in->depth == 0) return type == PARAM_MAP ? in->root : NULL;
    if (++in->values > PARAMS_MAX) {
        in->fault = "the JSON holds more than 2000 values";
        return NULL;
    }
    struct level *level = &in->open[in->depth - 1];
    struct param *param = *level->link = allocate(in, in->arena, sizeof *param);
    *param = (struct param){.name = in->name, .text = text, .type = type};
    in->name = (struct slice){0};
    level->link = &param->next;
    level->parent->count++;
    return param;
}

static int on_null(void *in)
{
    return add(in, PARAM_NULL, (struct slice){0}) != NULL;
}

static int on_boolean(void *in, int value)
{
    return add(in, PARAM_LITERAL, value ? SLICE("true") : SLICE("false")) != NULL;
}

static int on_number(void *in, const char *text, size_t size)
{
    return add(in, PARAM_LITERAL, keep(in, text, size)) != NULL;
}

static int on_string(void *in, const unsigned char *text, size_t size)
{
    return add(in, PARAM_STRING, keep(in, text, size)) != NULL;
}

static int on_name(void *in, const unsigned char *text, size_t size)
{
    ((struct params_reader *)in)->name = keep(in, text, size);
    return true;
}

static int descend(struct params_reader *in, enum param_type type)
{
    if (in->depth == PARAMS_NESTING_MAX) {
        in->fault = "the JSON nests more than 16 deep";
        return false;
    }
    struct param *parent = add(in, type, (struct slice){0});
    if (parent) in->open[in->depth++] = (struct level){parent, &parent->first};
    return parent != NULL;
}

static int on_map(void *in)
{
    return descend(in, PARAM_MAP);
}

static int on_list(void *in)
{
    return descend(in, PARAM_LIST);
}

static int on_end(void *in)
{
    ((struct params_reader *)in)->depth--;
    return true;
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

static const char *parse(struct params_reader *in)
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
    if (setjmp(in->no_memory)) return params_out_of_memory;
    yajl_handle parser =
        yajl_alloc(&callbacks, &(yajl_alloc_funcs){allocate_growable, reallocate, leave_in_arena, in}, in);
    yajl_config(parser, yajl_dont_validate_strings, 1);
    /* Its own check of what follows the object lets an open string pass. */
    yajl_config(parser, yajl_allow_trailing_garbage, 1);
    if (yajl_parse(parser, (const unsigned char *)in->input.data, in->input.size) != yajl_status_ok)
        return in->fault;
    struct slice rest = slice_trim(slice_skip(in->input, yajl_get_bytes_consumed(parser)));
    return in->open[0].parent && in->depth == 0 && rest.size == 0 ? NULL : in->fault;
}

const char *params_read_json(struct arena *arena, struct slice text, struct param *root)
{
    *root = (struct param){.type = PARAM_MAP};
    if (text.size == 0) return NULL;
    if (!slice_is_utf8(text)) return "the JSON is not UTF-8";
    if (!surrogates_are_paired(text)) return "the JSON holds half a surrogate pair";
    _Alignas(ARENA_ALIGNMENT) char room[YAJL_USUAL_MEMORY];
    struct params_reader in = {.input = text,
                               .arena = arena,
                               .for_yajl = {.next = room, .left = sizeof room},
                               .root = root,
                               .fault = "the body is not a JSON object"};
    const char *fault = parse(&in);
    arena_free(&in.for_yajl);
    return fault;
}
