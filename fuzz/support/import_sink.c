#include "support/import_sink.h"

#include <assert.h>

#include "cli/client/api.h"
#include "queue/op.h"

static bool configure(struct sink *sink, const char *queue, const json_t *change, struct error *error)
{
    (void)sink, (void)error;
    assert(queue_name_valid(slice_of(queue)) && json_is_object(change));
    assert(json_object_size(change) == (size_t)json_is_object(json_object_get(change, "settings")) +
                                           json_is_object(json_object_get(change, "labels")));
    return true;
}

static bool set_group(struct sink *sink, const char *queue, struct slice group, const json_t *rules,
                      struct error *error)
{
    (void)sink, (void)error;
    assert(queue_name_valid(slice_of(queue)) && group.size && json_is_object(rules));
    return true;
}

static bool put(struct sink *sink, const char *queue, const struct record *record, struct error *error)
{
    (void)error;
    assert(queue_name_valid(slice_of(queue)) && record->delay_ms >= 0 && record->ttl_ms >= 0);
    struct buffer text = {0}, decoded = {0};
    buffer_add_char(&text, '{');
    record_add_members(&text, record);
    buffer_add_char(&text, '}');
    struct arena arena = {0};
    struct json_tree draft;
    struct tree_rules rules = {.nesting_max = TREE_NESTING_MAX, .values_max = UINT32_MAX, .is_strict = true};
    struct record again;
    bool readable = tree_read(&arena, buffer_slice(&text), rules, &draft) == TREE_OK &&
                    record_read(&again, &draft, &decoded);
    assert(readable && slice_equal(again.body, record->body) && slice_equal(again.group, record->group));
    assert(tree_get_integer(&draft, "ttl_ms") == record->ttl_ms);
    arena_free(&arena);
    buffer_free(&text);
    buffer_free(&decoded);

    struct checking_sink *checking = CONTAINER_OF(sink, struct checking_sink, sink);
    checking->messages++;
    checking->body_bytes += record->body.size;
    return true;
}

static bool set_schedule(struct sink *sink, const char *queue, struct slice name, const json_t *schedule,
                         struct error *error)
{
    (void)sink, (void)error;
    assert(queue_name_valid(slice_of(queue)) && queue_name_valid(name) && json_is_object(schedule));
    return true;
}

static void warn(struct sink *sink, bool is_loss, const char *words)
{
    (void)sink, (void)is_loss;
    assert(words[0]);
}

struct checking_sink checking_sink_create(void)
{
    return (struct checking_sink){.sink = {.configure = configure,
                                           .set_group = set_group,
                                           .put = put,
                                           .schedule = set_schedule,
                                           .warn = warn}};
}
