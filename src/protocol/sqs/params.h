/* params.h: a request's parameters as one tree, whether they came as JSON or as a Query form.
 * The tree is in the arena and points into the text, which a form's reader also rewrites. */
#ifndef PROTOCOL_SQS_PARAMS_H
#define PROTOCOL_SQS_PARAMS_H

#include "base/json_tree.h"

enum { PARAMS_MAX = 2000, PARAMS_NESTING_MAX = 16 };

/* Both return NULL on success, or else the cause as fixed text: `params_out_of_memory` for that. */
const char *params_read_json(struct arena *arena, struct slice text, struct json_tree *root);
/* Takes parameters from both forms. Numbered ones become the lists and maps that JSON would have had. */
const char *params_read_query(struct arena *arena, struct slice query, struct slice body,
                              struct json_tree *root);

extern const char params_out_of_memory[];

/* NULL if `map` is NULL or no map, or the member is absent or null. */
static inline const struct json_tree *param_find(const struct json_tree *map, const char *name)
{
    const struct json_tree *member = tree_get(map, name);
    return tree_is(member, TREE_NULL) ? NULL : member;
}

/* A member's text. `data` is NULL if it is absent, a list or a map. */
static inline struct slice param_text(const struct json_tree *map, const char *name)
{
    const struct json_tree *member = param_find(map, name);
    return member ? member->text : (struct slice){0};
}

#endif
