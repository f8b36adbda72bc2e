/* params_json.c: reads parameters that came as JSON. */
#include "protocol/sqs/params.h"

const char params_out_of_memory[] = "out of memory";

const char *params_read_json(struct arena *arena, struct slice text, struct json_tree *root)
{
    static const char not_an_object[] = "the body is not a JSON object";
    static const char *const faults[] = {[TREE_NO_MEMORY] = params_out_of_memory,
                                         [TREE_TOO_DEEP] = "the JSON nests more than 16 deep",
                                         [TREE_TOO_MANY] = "the JSON holds more than 2000 values",
                                         [TREE_NOT_UTF8] = "the JSON is not UTF-8",
                                         [TREE_HALF_SURROGATE] = "the JSON holds half a surrogate pair",
                                         [TREE_MALFORMED] = not_an_object};
    *root = (struct json_tree){.type = TREE_OBJECT};
    if (text.size == 0) return NULL;
    struct tree_rules rules = {.nesting_max = PARAMS_NESTING_MAX, .values_max = PARAMS_MAX};
    enum tree_status status = tree_read(arena, text, rules, root);
    return status == TREE_OK && root->type != TREE_OBJECT ? not_an_object : faults[status];
}
