#include "cli/transfer/loader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "cli/client/schedules.h"

enum { BATCH_BYTES = 1 << 20, KNOWN_QUEUES_MAX = 10000, KEY_FILTER_BITS = 1 << 27, KEY_FILTER_PROBES = 10 };

static struct loader *loader_of(struct sink *sink)
{
    return CONTAINER_OF(sink, struct loader, sink);
}

static bool refuse(struct loader *loader, int64_t position, struct error *error)
{
    loader->refused = true;
    return error_set(error, "%s %" PRId64 ", for queue '%s': %s", loader->sink.unit, position, loader->queue,
                     loader->api->error.text);
}

static bool send_request(struct loader *loader, bool allow_undeliverable)
{
    struct api *api = loader->api;
    api_begin(api, "POST", loader->queue, "/batch");
    if (allow_undeliverable) api_add_text(api, "allow_undeliverable", SLICE("true"));
    return loader->request.failed ? api_out_of_memory(api) != NULL
                                  : api_send_unparsed(api, buffer_slice(&loader->request));
}

/* A message can come to be due after its expiry, as by a retry's back-off. It is stored as it was, since its
 * queue may move expired messages on. */
static bool send_even_if_undeliverable(struct loader *loader)
{
    if (send_request(loader, false)) return true;
    if (!api_refused_as(loader->api, "undeliverable")) return false;
    loader->has_undeliverable = true;
    return send_request(loader, true);
}

/* The server takes a batch whole or not at all, so a refused one is halved down to the message at fault. */
static bool send_part(struct loader *loader, size_t first, size_t count, struct error *error)
{
    struct api *api = loader->api;
    struct buffer *request = &loader->request;
    size_t start = loader->batch[first].start,
           end = loader->batch[first + count].start - 1; /* Less a comma. */
    request->size = 0;
    buffer_add(request, SLICE("{\"messages\":["));
    buffer_add(request, (struct slice){loader->drafts.data + start, end - start});
    buffer_add(request, SLICE("]}"));
    if (send_even_if_undeliverable(loader)) {
        int64_t duplicates = api_count_in_reply(api, SLICE("\"duplicate\":true"));
        loader->duplicates += duplicates;
        loader->stored += (int64_t)count - duplicates;
        return true;
    }
    if (count == 1 || (api->status != 400 && api->status != 413 && api->status != 429))
        return refuse(loader, loader->batch[first].position, error);
    return send_part(loader, first, count / 2, error) &&
           send_part(loader, first + count / 2, count - count / 2, error);
}

bool loader_flush(struct loader *loader, struct error *error)
{
    size_t count = loader->count;
    loader->count = 0;
    bool done = count == 0 || send_part(loader, 0, count, error);
    loader->drafts.size = 0;
    return done;
}

static bool switch_queue(struct loader *loader, const char *queue, struct error *error)
{
    if (!loader_flush(loader, error)) return false;
    snprintf(loader->queue, sizeof loader->queue, "%s", queue);
    loader->inspected = false;
    return true;
}

static bool configure(struct sink *sink, const char *queue, const json_t *change, struct error *error)
{
    struct loader *loader = loader_of(sink);
    if (!switch_queue(loader, queue, error)) return false;
    json_object_clear(loader->known); /* A subscription changes another queue too. */
    api_begin(loader->api, "PATCH", queue, "/settings");
    return api_send_json(loader->api, change) || refuse(loader, sink->position, error);
}

static bool flush(struct sink *sink, struct error *error)
{
    return loader_flush(loader_of(sink), error);
}

static bool find_dead_letter_queue(struct sink *sink, const char *queue, char name[QUEUE_NAME_MAX + 1],
                                   struct error *error)
{
    struct loader *loader = loader_of(sink);
    if (!switch_queue(loader, queue, error)) return false;
    json_t *reply =
        api_call(loader->api, "PUT", queue, "") ? api_call(loader->api, "GET", queue, "/settings") : NULL;
    if (!reply) return refuse(loader, sink->position, error);
    char room[QUEUE_NAME_MAX];
    struct slice setting = member_text(json_object_get(reply, "settings"), "dead_letter_queue");
    struct slice target = dead_letter_name_for(slice_of(queue), setting, room);
    snprintf(name, QUEUE_NAME_MAX + 1, "%.*s", SLICE_ARGS(target));
    return true;
}

static bool set_schedule(struct sink *sink, const char *queue, struct slice name, const json_t *schedule,
                         struct error *error)
{
    struct loader *loader = loader_of(sink);
    if (!switch_queue(loader, queue, error)) return false;
    schedule_begin(loader->api, "PUT", queue, name);
    return api_send_json(loader->api, schedule) || refuse(loader, sink->position, error);
}

static bool set_group(struct sink *sink, const char *queue, struct slice group, const json_t *rules,
                      struct error *error)
{
    struct loader *loader = loader_of(sink);
    if (!switch_queue(loader, queue, error)) return false;
    api_begin(loader->api, "PATCH", queue, "/groups");
    api_add_segment(loader->api, group);
    return api_send_json(loader->api, rules) || refuse(loader, sink->position, error);
}

/* An export holds each subscriber's copies already, so passing its parent's messages on would double them. */
static bool inspect(struct loader *loader)
{
    struct api *api = loader->api;
    loader->inspected = true;
    const json_t *known = json_object_get(loader->known, loader->queue);
    loader->dedupe_per_group = json_is_true(known);
    if (known) return true;
    json_t *reply = api_call(api, "GET", loader->queue, "");
    if (!reply) return api_refused_as(api, "no_such_queue");
    const char *others = member_text(reply, "feeds").data;
    if (others && !loader->allow_fanout) {
        api->exit_status = EXIT_FAILURE;
        return error_set(&api->error,
                         "the server would copy each message on to %.200s: give --fanout to allow "
                         "that, or import before those queues are fed by this one",
                         others);
    }
    reply = api_call(api, "GET", loader->queue, "/settings");
    loader->dedupe_per_group =
        json_is_true(json_object_get(json_object_get(reply, "settings"), "dedupe_per_group"));
    /* So that lines which alternate between queues cost one request each, not three. */
    if (reply && json_object_size(loader->known) < KNOWN_QUEUES_MAX)
        json_object_set_new(loader->known, loader->queue, json_boolean(loader->dedupe_per_group));
    return reply != NULL;
}

/* Adds the record's dedupe key to a Bloom filter, and returns whether it was there already. Two waiting
 * messages can share a key if they were put further apart than the dedupe window. Imported together, the
 * second would be dropped, so it is sent without its key. The filter keeps memory fixed; a rare false
 * positive loses a key, never a message. */
static bool test_and_add_key(struct loader *loader, const struct record *record)
{
    uint64_t hash = hash_bytes(record->dedupe_key, hash_bytes(slice_of(loader->queue), 0));
    if (loader->dedupe_per_group) hash = hash_bytes(record->group, hash);
    bool seen = true;
    for (uint64_t probe = 0; probe < KEY_FILTER_PROBES; probe++) {
        uint64_t bit = (hash + probe * (hash >> 32 | 1)) % KEY_FILTER_BITS;
        seen &= loader->keys_seen[bit / 8] >> bit % 8 & 1;
        loader->keys_seen[bit / 8] |= 1 << bit % 8;
    }
    return seen;
}

static bool put(struct sink *sink, const char *queue, const struct record *record, struct error *error)
{
    struct loader *loader = loader_of(sink);
    struct buffer *drafts = &loader->drafts;
    if (strcmp(queue, loader->queue) != 0 && !switch_queue(loader, queue, error)) return false;
    if (!loader->inspected && !inspect(loader)) return refuse(loader, sink->position, error);
    struct record draft = *record;
    if (draft.dedupe_key.size && test_and_add_key(loader, record)) {
        draft.dedupe_key.size = 0;
        loader->keys_dropped++;
    }
    /* What was ready stays ready, whatever delay the queue gives new messages. */
    buffer_add(drafts, draft.delay_ms ? SLICE("{") : SLICE("{\"delay_ms\":0"));
    record_add_members(drafts, &draft);
    buffer_add(drafts, SLICE("},"));
    if (drafts->failed) return error_set(error, "%s %" PRId64 ": out of memory", sink->unit, sink->position);
    loader->batch[loader->count++].position = sink->position;
    loader->batch[loader->count].start = drafts->size;
    return (loader->count < API_LARGEST_BATCH && drafts->size < BATCH_BYTES) || loader_flush(loader, error);
}

static void warn(struct sink *sink, bool is_loss, const char *words)
{
    loader_of(sink)->lossy |= is_loss;
    progress_clear(&sink->progress);
    command_say("%s", words);
}

struct loader *loader_create(struct api *api, bool allow_fanout)
{
    struct loader *loader = calloc(1, sizeof *loader);
    uint8_t *keys_seen = loader ? calloc(KEY_FILTER_BITS / 8, 1) : NULL; /* Costs nothing until it is used. */
    if (!keys_seen) {
        free(loader);
        return NULL;
    }
    loader->sink = (struct sink){.configure = configure,
                                 .set_group = set_group,
                                 .put = put,
                                 .schedule = set_schedule,
                                 .find_dead_letter_queue = find_dead_letter_queue,
                                 .flush = flush,
                                 .warn = warn};
    loader->api = api;
    loader->allow_fanout = allow_fanout;
    loader->keys_seen = keys_seen;
    loader->known = json_object(); /* If it is NULL, nothing is remembered. */
    return loader;
}

void loader_free(struct loader *loader)
{
    buffer_free(&loader->drafts);
    buffer_free(&loader->request);
    json_decref(loader->known);
    free(loader->keys_seen);
    free(loader);
}
