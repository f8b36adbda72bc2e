/* One SQS request: an action's name on the first line, then its body. With no name it is a Query form.
 * What is read through yajl must agree with Jansson, and every JSON reply must be valid. */
#include <jansson.h>
#include <stdlib.h>

#include "protocol/http/http.h"
#include "protocol/sqs/params.h"
#include "support/dry_run.h"
#include "support/fuzz.h"

static void require(bool truth)
{
    if (!truth) abort();
}

static void compare(const struct json_tree *ours, const json_t *theirs)
{
    size_t index = 0;
    switch (ours->type) {
    case TREE_NULL: require(json_is_null(theirs)); break;
    case TREE_BOOLEAN: require(json_is_boolean(theirs) && tree_is_true(ours) == json_is_true(theirs)); break;
    case TREE_NUMBER: require(json_is_number(theirs)); break;
    case TREE_STRING:
        require(json_is_string(theirs));
        require(
            slice_equal(ours->text, (struct slice){json_string_value(theirs), json_string_length(theirs)}));
        break;
    case TREE_ARRAY:
        require(json_is_array(theirs) && json_array_size(theirs) == ours->count);
        TREE_FOREACH (item, ours) compare(item, json_array_get(theirs, index++));
        break;
    case TREE_OBJECT:
        require(json_is_object(theirs) && json_object_size(theirs) == ours->count);
        TREE_FOREACH (member, ours)
            compare(member, json_object_getn(theirs, member->name.data, member->name.size));
    }
}

static void compare_readers(struct slice text)
{
    struct arena arena = {0};
    struct json_tree ours;
    json_error_t error;
    const char *fault = params_read_json(&arena, arena_copy(&arena, text), &ours);
    json_t *theirs = json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (json_is_object(theirs)) {
        /* Jansson has none of our limits, and passes over a NUL byte after a number. */
        require(!fault || strstr(fault, "more than") || memchr(text.data, '\0', text.size));
        if (!fault) compare(&ours, theirs);
    } else if (!fault && !memchr(text.data, '\v', text.size) && !memchr(text.data, '\f', text.size)) {
        enum json_error_code why = json_error_code(&error);
        require(!theirs && (why == json_error_duplicate_key || why == json_error_numeric_overflow ||
                            why == json_error_null_byte_in_key));
    }
    struct tree_rules strict = {.nesting_max = TREE_NESTING_MAX, .values_max = UINT32_MAX, .is_strict = true};
    enum tree_status status = tree_read(&arena, text, strict, &ours);
    if (status != TREE_OK)
        require(!theirs || status == TREE_TOO_DEEP || memchr(text.data, '\0', text.size));
    else if (theirs)
        compare(&ours, theirs);
    else /* Jansson is not asked for a bare value here, and refuses a real that no double holds. */
        require(ours.type < TREE_ARRAY || strstr(error.text, "real number overflow"));
    json_decref(theirs);
    arena_free(&arena);
}

static void check_json_reply(struct slice reply)
{
    const char *head_end = reply.size ? memmem(reply.data, reply.size, "\r\n\r\n", 4) : NULL;
    require(head_end);
    reply = slice_skip(reply, (size_t)(head_end - reply.data));
    json_t *body = json_loadb(reply.data, reply.size, JSON_ALLOW_NUL, NULL);
    require(body);
    json_decref(body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice body = {(const char *)data, size}, action = slice_cut(&body, '\n');
    if (memchr(action.data, '\r', action.size)) return 0;
    if (action.size && body.size) compare_readers(body);

    struct buffer request = {0}, reply = {0};
    buffer_printf(&request, "POST / HTTP/1.1\r\nContent-Length: %zu\r\n", body.size);
    if (action.size) buffer_printf(&request, "X-Amz-Target: AmazonSQS.%.*s\r\n", SLICE_ARGS(action));
    buffer_add(&request, SLICE("\r\n"));
    buffer_add(&request, body);
    dry_run(&http_protocol, buffer_slice(&request), 0, NULL, &reply);
    if (action.size) check_json_reply(buffer_slice(&reply));
    buffer_free(&request);
    buffer_free(&reply);
    return 0;
}
