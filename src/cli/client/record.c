#include "cli/client/record.h"

#include "base/base64.h"
#include "base/json.h"

bool record_read(struct record *record, const struct json_tree *object, struct buffer *scratch)
{
    *record = (struct record){.body = tree_get_string(object, "body"),
                              .group = tree_get_string(object, "group"),
                              .dedupe_key = tree_get_string(object, "dedupe_key"),
                              .source = tree_get_string(object, "source"),
                              .priority = tree_get_integer(object, "priority"),
                              .is_tenant = tree_is_true(tree_get(object, "tenant")),
                              .attributes = tree_get(object, "attributes"),
                              .failures = tree_get(object, "failures")};
    if (record->body.data) return true;
    struct slice encoded = tree_get_string(object, "body_base64");
    char *room = encoded.data ? buffer_reserve(scratch, encoded.size) : NULL;
    return room && base64_decode(encoded, room, &record->body);
}

/* Escapes can make text six times as long, which would take a large body past the limits on lines and
 * requests. */
static void add_body(struct buffer *out, struct slice body)
{
    enum { SLACK = 1024 };
    size_t start = out->size;
    if (slice_is_utf8(body)) {
        json_add_key(out, "body");
        json_add_utf8(out, body);
        if (out->size - start <= body.size + body.size / 2 + SLACK) return;
        out->size = start;
    }
    json_add_key(out, "body_base64");
    buffer_add_char(out, '"');
    base64_add(out, body);
    buffer_add_char(out, '"');
}

static void add_tree_member(struct buffer *out, const char *name, const struct json_tree *value)
{
    if (!value) return;
    json_add_key(out, name);
    tree_write(out, value);
}

void record_add_members(struct buffer *out, const struct record *record)
{
    add_body(out, record->body);
    if (record->delay_ms) json_add_int_member(out, "delay_ms", record->delay_ms);
    if (record->at) json_add_int_member(out, "at", record->at);
    if (record->ttl_ms) json_add_int_member(out, "ttl_ms", record->ttl_ms);
    if (record->priority) json_add_int_member(out, "priority", record->priority);
    if (record->group.size) json_add_string_member(out, "group", record->group);
    if (record->is_tenant) buffer_add(out, SLICE(",\"tenant\":true"));
    if (record->dedupe_key.size) json_add_string_member(out, "dedupe_key", record->dedupe_key);
    if (record->source.size) json_add_string_member(out, "source", record->source);
    add_tree_member(out, "attributes", record->attributes);
    add_tree_member(out, "failures", record->failures);
}
