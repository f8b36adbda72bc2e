/* export.c: `saker export`. It changes nothing, and holds one page of messages at a time.
 *
 * The lines are ordered so that applying them one by one rebuilds the queues: first every queue, then the
 * messages, then the settings that would have refused, dropped or copied those messages on their way in, and
 * last the schedules.
 */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "cli/client/listing.h"
#include "cli/client/record.h"
#include "cli/client/schedules.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "queue/op.h"

enum { FLUSH_SIZE = 1 << 16 };

static const char *const late_settings[] = {"max_items",     "max_size",     "discard_old_when_full",
                                            "max_queue_age", "subscribe_to", "fanout_only",
                                            "alias_for"};

struct exporter {
    struct api *api;
    struct listing listing;
    struct buffer out, closing_lines, decoded;
    struct progress progress;
    int64_t started_at, started_ns; /* By the server's clock, and by ours. */
};

static int report_error(struct exporter *exporter)
{
    progress_clear(&exporter->progress);
    return command_fail(exporter->api->exit_status, "%s; the export is incomplete",
                        exporter->api->error.text);
}

static void open_line(struct buffer *out, const char *queue)
{
    buffer_add_char(out, '{');
    json_add_string_member(out, "queue", slice_of(queue));
}

static void add_queue_line(struct buffer *out, const char *queue, const json_t *settings,
                           const json_t *labels)
{
    open_line(out, queue);
    const char *const names[] = {"settings", "labels"};
    const json_t *const values[] = {settings, labels};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (json_object_size(values[i]) == 0) continue;
        json_add_key(out, names[i]);
        add_json(out, values[i]);
    }
    buffer_add(out, SLICE("}\n"));
}

/* A queue `a+b` that subscribed through memcache has no subscribe_to setting. It shows only in its parent's
 * list of the queues that it feeds. */
static struct slice parent_by_name(const struct exporter *exporter, const char *queue)
{
    struct slice parent = {queue, strcspn(queue, "+")};
    const struct json_tree *found = queue[parent.size] ? listing_find(&exporter->listing, parent) : NULL;
    if (tree_get(found, "alias")) return (struct slice){0};
    for (struct slice children = tree_get_string(found, "feeds"); children.size;)
        if (slice_equal(slice_cut(&children, ','), slice_of(queue))) return parent;
    return (struct slice){0};
}

static int export_settings(struct exporter *exporter, const char *queue)
{
    json_t *reply = api_call(exporter->api, "GET", queue, "/settings");
    if (!reply) return api_refused_as(exporter->api, "no_such_queue") ? EXIT_SUCCESS : report_error(exporter);
    json_t *early = json_object_get(reply, "overrides"), *late = json_object();
    struct slice parent = parent_by_name(exporter, queue);
    bool failed =
        parent.size && json_object_set_new(late, "subscribe_to", json_stringn(parent.data, parent.size)) != 0;
    for (size_t i = 0; i < COUNT_OF(late_settings); i++) {
        json_t *value = json_object_get(early, late_settings[i]);
        failed |= value && json_object_set(late, late_settings[i], value) != 0;
        json_object_del(early, late_settings[i]);
    }
    add_queue_line(&exporter->out, queue, early, json_object_get(reply, "labels"));
    if (json_object_size(late)) add_queue_line(&exporter->closing_lines, queue, late, NULL);
    json_decref(late);
    exporter->out.failed |= failed;
    progress_add(&exporter->progress, 0);
    return EXIT_SUCCESS;
}

static void add_group_line(struct buffer *out, const char *queue, const json_t *group)
{
    static const char *const rules[] = {"rate", "concurrency", "paused"};
    open_line(out, queue);
    json_add_string_member(out, "group", member_text(group, "name"));
    buffer_add(out, SLICE(",\"rules\":{"));
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        const json_t *value = json_object_get(group, rules[i]);
        if (!value || json_is_null(value) || json_is_false(value)) continue;
        json_add_key(out, rules[i]);
        add_json(out, value);
    }
    buffer_add(out, SLICE("}}\n"));
}

/* They all fit in one page, so none can be missed as their depths change. */
static int export_group_rules(struct exporter *exporter, const char *queue)
{
    struct api *api = exporter->api;
    api_begin(api, "GET", queue, "/groups");
    api_add_text(api, "own_rules", SLICE("true"));
    api_add_number(api, "limit", GROUPS_WITH_RULES_MAX);
    json_t *page = api_send(api), *groups = json_object_get(page, "groups");
    /* 0.1.0 lacks this route. The first queue shows that, before anything has been written. */
    if (!page && api_refused_as(api, "not_found"))
        error_set(&api->error, "the server is of an older release: export with its own `saker`");
    if (!page && !api_refused_as(api, "no_such_queue")) return report_error(exporter);
    for (size_t i = 0; i < json_array_size(groups); i++)
        add_group_line(&exporter->out, queue, json_array_get(groups, i));
    return exporter->out.size < FLUSH_SIZE ? EXIT_SUCCESS : output_flush(&exporter->out);
}

static void add_message_line(struct exporter *exporter, const char *queue, const struct json_tree *message,
                             int64_t now)
{
    struct record record;
    exporter->out.failed |= !record_read(&record, message, &exporter->decoded);
    record.ttl_ms = ttl_until(tree_get_integer(message, "expires_at"), now);
    if (slice_equal(tree_get_string(message, "state"), SLICE("delayed")))
        record.delay_ms = MIN(MAX(tree_get_integer(message, "until_at") - now, 0), OP_TIME_MAX);
    open_line(&exporter->out, queue);
    record_add_members(&exporter->out, &record);
    buffer_add(&exporter->out, SLICE("}\n"));
}

static int export_messages(struct exporter *exporter, const struct listed_queue *queue)
{
    struct api *api = exporter->api;
    for (int64_t after = 0, limit = API_FIRST_BATCH, owed = queue_depth(queue->stats); owed > 0 || after;) {
        api_begin(api, "GET", queue->name, "/messages");
        api_add_number(api, "limit", limit);
        api_add_number(api, "after", after);
        const struct json_tree *page = api_send_for_tree(api), *messages = tree_get(page, "messages");
        if (!page) return report_error(exporter);
        if (tree_count(messages, TREE_ARRAY) == 0) break;
        int64_t now = exporter->started_at + (clock_monotonic_ns() - exporter->started_ns) / NS_PER_MS;
        TREE_FOREACH (message, messages) {
            /* Busy producers must not keep it going for ever. Both tests are needed: a clock can be set back,
             * and a put at the head takes an older message's place in the count. */
            if (owed-- <= 0 && tree_get_integer(message, "put_at") > exporter->started_at)
                return EXIT_SUCCESS;
            add_message_line(exporter, queue->name, message, now);
            int status = exporter->out.size < FLUSH_SIZE ? EXIT_SUCCESS : output_flush(&exporter->out);
            if (status != EXIT_SUCCESS) return status;
        }
        progress_add(&exporter->progress, messages->count);
        limit = api_next_batch(api, messages->count);
        after = tree_get_integer(page, "next");
    }
    return EXIT_SUCCESS;
}

static void add_schedule_line(struct buffer *out, const char *queue, json_t *schedule)
{
    static const char *const state[] = {"last_at", "last_id", "next_at", "error"};
    for (size_t i = 0; i < COUNT_OF(state); i++) json_object_del(schedule, state[i]);
    open_line(out, queue);
    json_add_key(out, "schedule");
    add_json(out, schedule);
    buffer_add(out, SLICE("}\n"));
}

static int export_schedules(struct exporter *exporter, const char *queue)
{
    struct api *api = exporter->api;
    json_t *schedules = json_array();
    bool fetched = schedules_fetch(api, queue, schedules) || api_refused_as(api, "no_such_queue");
    for (size_t i = 0; i < json_array_size(schedules); i++)
        add_schedule_line(&exporter->out, queue, json_array_get(schedules, i));
    json_decref(schedules);
    return fetched ? output_flush(&exporter->out) : report_error(exporter);
}

static bool is_wanted(const struct invocation *args, const char *queue)
{
    for (char **name = args->operands; *name; name++)
        if (strcmp(*name, queue) == 0) return true;
    return args->operand_count == 0;
}

static int export_all(struct exporter *exporter, const struct invocation *args)
{
    const struct listing *listing = &exporter->listing;
    for (char **name = args->operands; *name; name++)
        if (!listing_find(listing, slice_of(*name)))
            return command_fail(EXIT_NOTHING, "there is no queue '%s': see `saker ls`", *name);
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < listing->count && status == EXIT_SUCCESS; i++) {
        if (!is_wanted(args, listing->queues[i].name)) continue;
        exporter->progress.total += queue_depth(listing->queues[i].stats);
        status = export_settings(exporter, listing->queues[i].name);
        if (status == EXIT_SUCCESS) status = export_group_rules(exporter, listing->queues[i].name);
    }
    for (size_t i = 0; i < listing->count && status == EXIT_SUCCESS; i++)
        if (is_wanted(args, listing->queues[i].name)) status = export_messages(exporter, &listing->queues[i]);
    if (status == EXIT_SUCCESS) status = output_flush(&exporter->out);
    if (status == EXIT_SUCCESS) status = output_flush(&exporter->closing_lines);
    for (size_t i = 0; i < listing->count && status == EXIT_SUCCESS; i++)
        if (is_wanted(args, listing->queues[i].name) && has_schedules(&listing->queues[i]))
            status = export_schedules(exporter, listing->queues[i].name);
    return status == EXIT_SUCCESS ? output_sync() : status;
}

static int run_export(const struct invocation *args, struct api *api)
{
    json_t *server = api_call(api, "GET", NULL, "/server");
    struct exporter exporter = {.api = api,
                                .progress = progress_start("Exporting", PROGRESS_ITEMS, 0),
                                .started_at = member_number(server, "now_at"),
                                .started_ns = clock_monotonic_ns()};
    if (!server || !listing_fetch(&exporter.listing, api, NULL)) return api_report_error(api);
    exporter.progress.on_terminal &= !isatty(STDOUT_FILENO);
    int status = export_all(&exporter, args);
    progress_clear(&exporter.progress);
    listing_free(&exporter.listing);
    buffer_free(&exporter.out);
    buffer_free(&exporter.closing_lines);
    buffer_free(&exporter.decoded);
    return status;
}

const struct subcommand export_command = {
    .name = "export",
    .operands = "[QUEUE]...",
    .most = OPERANDS_ANY,
    .summary = "Write queues, with their settings, messages and schedules, as JSON Lines",
    .details = "With no QUEUE it writes them all. Nothing is taken, and leased messages are included. "
               "It is not a snapshot: for an exact copy, stop the producers and consumers first.\n",
    .examples = "saker export > queues.jsonl\n"
                "saker export jobs jobs-dead | gzip > jobs.jsonl.gz\n",
    .run_on_server = run_export,
};
