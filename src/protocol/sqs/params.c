/* params.c: reads an action's parameters, and says what is wrong with them. */
#include <ctype.h>

#include "protocol/sqs/sqs.h"

enum { KEY_MAX = 128, LONGEST_QUOTED = 200 };

bool sqs_fail(struct sqs *sqs, const char *type, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    *sqs->fault = (struct http_error){400, type, http_format(sqs->client, format, args)};
    va_end(args);
    return false;
}

bool sqs_reword(struct sqs *sqs, struct http_error *error, const char *type, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    *error = (struct http_error){400, type, http_format(sqs->client, format, args)};
    va_end(args);
    return true;
}

bool sqs_bad_value(struct sqs *sqs, const char *name, struct slice value, const char *reason_format, ...)
{
    va_list args;
    va_start(args, reason_format);
    struct slice reason = http_format(sqs->client, reason_format, args);
    va_end(args);
    return sqs_fail(sqs, SQS_BAD_VALUE, SQS_INVALID_VALUE "%.*s",
                    SLICE_ARGS(slice_prefix(value, LONGEST_QUOTED)), name, SLICE_ARGS(reason));
}

bool sqs_missing(struct sqs *sqs, const char *name)
{
    return sqs_fail(sqs, "MissingRequiredParameterException", SQS_MISSING, name);
}

bool sqs_require(struct sqs *sqs, const struct json_tree *params, const char *name, struct slice *text)
{
    *text = param_text(params, name);
    return text->size || sqs_missing(sqs, name);
}

bool sqs_number(struct sqs *sqs, const struct json_tree *params, const char *name, int64_t least,
                int64_t most, int64_t *number)
{
    const struct json_tree *given = param_find(params, name);
    if (!given || (slice_to_int(given->text, number) && *number >= least && *number <= most)) return true;
    return least ? sqs_bad_value(sqs, name, given->text, "Must be between %jd and %jd, if provided.",
                                 (intmax_t)least, (intmax_t)most)
                 : sqs_bad_value(sqs, name, given->text, "Must be >= 0 and <= %jd, if provided.",
                                 (intmax_t)most);
}

bool sqs_collection(struct sqs *sqs, const struct json_tree *params, const char *name, enum tree_type type,
                    const struct json_tree **collection)
{
    const struct json_tree *given = *collection = param_find(params, name);
    /* PHP writes an empty map as an empty list. */
    return !given || given->type == type || (given->type == TREE_ARRAY && given->count == 0) ||
           sqs_fail(sqs, SQS_BAD_VALUE, "%s must be a %s", name, type == TREE_OBJECT ? "map" : "list");
}

bool sqs_seconds(struct sqs *sqs, const struct json_tree *params, const char *name, int64_t most, int64_t *ms)
{
    int64_t seconds = -1;
    if (!sqs_number(sqs, params, name, 0, most, &seconds)) return false;
    *ms = seconds < 0 ? OP_FROM_SETTINGS : seconds * SECOND_MS;
    return true;
}

bool sqs_key(struct sqs *sqs, const struct json_tree *params, const char *name, struct slice *key)
{
    *key = param_text(params, name);
    bool valid = !key->data || (key->size > 0 && key->size <= KEY_MAX);
    for (size_t i = 0; valid && i < key->size; i++) valid = isgraph((unsigned char)key->data[i]);
    return valid ||
           sqs_bad_value(sqs, name, *key,
                         "%s can only include alphanumeric and punctuation characters. 1 to %d in length.",
                         name, KEY_MAX);
}
