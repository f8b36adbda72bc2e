#include "protocol/http/json_body.h"

#include "base/suggest.h"

bool json_body_parse(struct http_call *call, struct arena *arena, struct json_tree *object)
{
    struct slice text = slice_skip_bom(call->request->body);
    struct tree_rules rules = {
        .nesting_max = TREE_NESTING_MAX, .values_max = JSON_VALUES_MAX, .is_strict = true};
    enum tree_status status = tree_read(arena, text, rules, object);
    if (status == TREE_OK && object->type == TREE_OBJECT) return true;
    if (status == TREE_OK && object->type == TREE_ARRAY)
        return http_reject(call, 400, "invalid", "the JSON must be an object");
    if (status == TREE_TOO_DEEP)
        return http_reject(call, 400, "invalid", "JSON may nest at most %d deep", TREE_NESTING_MAX);
    if (status == TREE_TOO_MANY)
        return http_reject(call, 413, "too_large", "JSON may hold at most %d values", JSON_VALUES_MAX);
    json_error_t error = status == TREE_NO_MEMORY ? (json_error_t){0} : tree_explain(text, 0);
    if (error.text[0] && json_error_code(&error) != json_error_out_of_memory)
        return http_reject(call, 400, "invalid", "bad JSON at line %d, column %d: %s", error.line,
                           error.column, error.text);
    client_out_of_memory(call->client);
    return false;
}

bool json_body_expect(struct http_call *call, const struct json_tree *object, const char *what,
                      const char *const *names)
{
    if (!tree_is(object, TREE_OBJECT)) return http_reject(call, 400, "invalid", "%s must be an object", what);
    TREE_FOREACH (member, object) {
        const char *const *name = names;
        while (*name && !tree_is_named(member, *name)) name++;
        if (*name) continue;
        struct suggestion suggestion = {.typed = member->name};
        for (name = names; *name; name++) suggestion_offer(&suggestion, *name);
        return http_reject(call, 400, "invalid", "%s has an unknown member '%.*s'%s", what,
                           HTTP_QUOTE(suggestion.typed), suggestion_hint(&suggestion));
    }
    return true;
}
