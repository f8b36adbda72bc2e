#include "protocol/http/json_body.h"

#include "base/suggest.h"

/* The index of the quote that ends the string opened at `at`, or the text's size. */
static size_t string_end(struct slice text, size_t at)
{
    for (const char *quote; (quote = memchr(text.data + at + 1, '"', text.size - at - 1));) {
        at = (size_t)(quote - text.data);
        size_t slashes = 0;
        while (text.data[at - 1 - slashes] == '\\') slashes++;
        if (slashes % 2 == 0) return at;
    }
    return text.size;
}

/* Jansson's tree takes up to a hundred times the memory of its text, so the depth and the number of values
 * are checked before it is built. */
static bool check_limits(struct http_call *call, struct slice text)
{
    int depth = 0, values = 0;
    for (size_t at = 0; at < text.size; at++) {
        switch (text.data[at]) {
        case '"': at = string_end(text, at); break;
        case '{':
        case '[': depth++, values++; break;
        case '}':
        case ']': depth--; break;
        case ',': values++; break;
        default: continue;
        }
        if (depth > JSON_NESTING_MAX)
            return http_reject(call, 400, "invalid", "JSON may nest at most %d deep", JSON_NESTING_MAX);
        if (values > JSON_VALUES_MAX)
            return http_reject(call, 413, "too_large", "JSON may hold at most %d values", JSON_VALUES_MAX);
    }
    return true;
}

json_t *json_body_parse(struct http_call *call, struct slice text)
{
    text = slice_skip_bom(text);
    if (!check_limits(call, text)) return NULL;
    json_error_t error = {0};
    json_t *root =
        json_loadb(text.size ? text.data : "", text.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (json_is_object(root)) return root;
    if (root)
        http_reject(call, 400, "invalid", "the JSON must be an object");
    else if (!error.text[0] || json_error_code(&error) == json_error_out_of_memory)
        client_out_of_memory(call->client);
    else
        http_reject(call, 400, "invalid", "bad JSON at line %d, column %d: %s", error.line, error.column,
                    error.text);
    json_decref(root);
    return NULL;
}

bool json_body_expect(struct http_call *call, json_t *object, const char *what, const char *const *names)
{
    if (!json_is_object(object)) return http_reject(call, 400, "invalid", "%s must be an object", what);
    for (void *member = json_object_iter(object); member; member = json_object_iter_next(object, member)) {
        const char *key = json_object_iter_key(member);
        const char *const *name = names;
        while (*name && strcmp(*name, key) != 0) name++;
        if (*name) continue;
        struct suggestion suggestion = {.typed = slice_of(key)};
        for (name = names; *name; name++) suggestion_offer(&suggestion, *name);
        return http_reject(call, 400, "invalid", "%s has an unknown member '%.*s'%s", what,
                           HTTP_QUOTE(suggestion.typed), suggestion_hint(&suggestion));
    }
    return true;
}
