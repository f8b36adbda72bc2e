/* json_tree.h: reads JSON into a tree that lies in an arena and points into the text. It is several times
 * faster than Jansson, which allocates and hashes every value, so all that carries messages is read here. */
#ifndef BASE_JSON_TREE_H
#define BASE_JSON_TREE_H

#include <jansson.h>

#include "base/arena.h"
#include "base/buffer.h"

enum { TREE_NESTING_MAX = 32 };

enum tree_type { TREE_NULL, TREE_BOOLEAN, TREE_NUMBER, TREE_STRING, TREE_ARRAY, TREE_OBJECT };

/* A value, with all that it holds. */
struct json_tree {
    struct slice name; /* Of an object's member. */
    struct slice text; /* Of a string, or as a number, true or false was written. No NUL follows it. */
    struct json_tree *first, *next;
    uint32_t count; /* Of `first` and those after it. */
    enum tree_type type;
};

struct tree_rules {
    uint32_t nesting_max; /* At most TREE_NESTING_MAX. */
    uint32_t values_max;  /* Besides the root. */
    /* Also refuses a name that is repeated or holds a NUL, a whole number over 64 bits, and a vertical tab or
     * form feed between values. */
    bool is_strict;
};

enum tree_status {
    TREE_OK,
    TREE_NO_MEMORY,
    TREE_TOO_DEEP,
    TREE_TOO_MANY,
    TREE_NOT_UTF8,
    TREE_HALF_SURROGATE,
    TREE_MALFORMED
};

/* The root may be of any type. After a failure only its type may be read. */
MUST_CHECK enum tree_status tree_read(struct arena *arena, struct slice text, struct tree_rules rules,
                                      struct json_tree *root);
/* Has Jansson say what is wrong with a text that was refused, and where. `flags` are added to Jansson's.
 * Jansson has no limit on values, so this is for a text that was within the caller's. */
json_error_t tree_explain(struct slice text, size_t flags);

/* Writes the value as JSON without line breaks. */
void tree_write(struct buffer *out, const struct json_tree *value);
/* Writes it with its name, and any comma before that. */
void tree_write_member(struct buffer *out, const struct json_tree *member);

/* All that follow take NULL, or a value of another type, as absent. */

static inline bool tree_is(const struct json_tree *value, enum tree_type type)
{
    return value && value->type == type;
}

/* The number of members, or of elements. */
static inline size_t tree_count(const struct json_tree *value, enum tree_type type)
{
    return tree_is(value, type) ? value->count : 0;
}

static inline bool tree_is_named(const struct json_tree *member, const char *name)
{
    return slice_equal(member->name, slice_of(name));
}

static inline const struct json_tree *tree_get(const struct json_tree *object, const char *name)
{
    struct slice wanted = slice_of(name);
    const struct json_tree *member = tree_is(object, TREE_OBJECT) ? object->first : NULL;
    while (member && !slice_equal(member->name, wanted)) member = member->next;
    return member;
}

/* `data` is NULL unless it is a string. */
static inline struct slice tree_string(const struct json_tree *value)
{
    return tree_is(value, TREE_STRING) ? value->text : (struct slice){0};
}

/* False unless it is a whole number, written without a fraction or an exponent. */
static inline bool tree_integer(const struct json_tree *value, int64_t *number)
{
    return tree_is(value, TREE_NUMBER) && slice_to_int(value->text, number);
}

static inline bool tree_is_true(const struct json_tree *value)
{
    return tree_is(value, TREE_BOOLEAN) && value->text.data[0] == 't';
}

static inline struct slice tree_get_string(const struct json_tree *object, const char *name)
{
    return tree_string(tree_get(object, name));
}

/* 0 if it is absent. */
static inline int64_t tree_get_integer(const struct json_tree *object, const char *name)
{
    int64_t number;
    return tree_integer(tree_get(object, name), &number) ? number : 0;
}

static inline const struct json_tree *tree_first(const struct json_tree *parent)
{
    return parent ? parent->first : NULL;
}

#define TREE_FOREACH(item, parent)                                                                           \
    for (const struct json_tree *(item) = tree_first(parent); (item); (item) = (item)->next)

#endif
