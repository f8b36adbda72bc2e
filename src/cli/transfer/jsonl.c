/* jsonl.c: reads JSON Lines for `saker import`. A line with a body is a message; one without describes a
 * queue or a schedule, or with `rules` a group. It stops at the first bad line, having handed over all before
 * it and nothing of it. */
#include <inttypes.h>
#include <unistd.h>

#include "base/suggest.h"
#include "base/timestamp.h"
#include "cli/client/api.h"
#include "cli/line_reader.h"
#include "cli/transfer/sink.h"
#include "queue/op.h"
#include "queue/settings.h"

#define LONGEST_LINE (2 * MESSAGE_SIZE_CEILING)

enum line_kind { ON_QUEUE = 1, ON_MESSAGE = 2, ON_GROUP = 4 };

enum member_type { TEXT, OBJECT, ARRAY, SWITCH, MILLISECONDS, TIME, PRIORITY };

static const struct member {
    const char *name;
    enum member_type type;
    unsigned kinds;
} members[] = {
    {"queue", TEXT, ON_QUEUE | ON_MESSAGE | ON_GROUP},
    {"body", TEXT, ON_MESSAGE},
    {"body_base64", TEXT, ON_MESSAGE},
    {"delay_ms", MILLISECONDS, ON_MESSAGE},
    {"ttl_ms", MILLISECONDS, ON_MESSAGE},
    {"at", TIME, ON_MESSAGE},
    {"priority", PRIORITY, ON_MESSAGE},
    {"group", TEXT, ON_MESSAGE | ON_GROUP},
    {"tenant", SWITCH, ON_MESSAGE},
    {"dedupe_key", TEXT, ON_MESSAGE},
    {"source", TEXT, ON_MESSAGE},
    {"attributes", OBJECT, ON_MESSAGE},
    {"failures", ARRAY, ON_MESSAGE},
    {"settings", OBJECT, ON_QUEUE},
    {"labels", OBJECT, ON_QUEUE},
    {"schedule", OBJECT, ON_QUEUE},
    {"rules", OBJECT, ON_GROUP},
};

static bool refuse_unknown(const char *name, struct error *error)
{
    struct suggestion suggestion = {.typed = slice_of(name)};
    for (size_t i = 0; i < COUNT_OF(members); i++) suggestion_offer(&suggestion, members[i].name);
    return error_set(error, "unknown member '%.60s'%s", name, suggestion_hint(&suggestion));
}

/* What the value should have been, or NULL if it is that. */
static const char *type_fault(enum member_type type, const json_t *value)
{
    int64_t number = json_integer_value(value);
    switch (type) {
    case TEXT: return json_is_string(value) ? NULL : "a string";
    case OBJECT: return json_is_object(value) ? NULL : "an object";
    case ARRAY: return json_is_array(value) ? NULL : "an array";
    case SWITCH: return json_is_boolean(value) ? NULL : "true or false";
    case MILLISECONDS: return json_is_integer(value) && number >= 0 ? NULL : "a whole number, 0 or more";
    case TIME: return timestamp_from_json(value, &number) ? NULL : TIMESTAMP_JSON_RULE;
    case PRIORITY: return json_is_integer(value) && priority_valid(number) ? NULL : PRIORITY_RULE;
    }
    return NULL;
}

static bool check_member(const char *name, const json_t *value, enum line_kind kind, struct error *error)
{
    const struct member *member = members;
    while (member < members + COUNT_OF(members) && strcmp(member->name, name) != 0) member++;
    if (member == members + COUNT_OF(members)) return refuse_unknown(name, error);
    const char *wanted = type_fault(member->type, value);
    if (wanted) return error_set(error, "%s must be %s", name, wanted);
    if (member->kinds & kind) return true;
    if (kind == ON_GROUP) return error_set(error, "%s belongs on a line without rules", name);
    return error_set(error,
                     kind == ON_QUEUE ? "%s needs a body or body_base64 beside it"
                                      : "%s belongs on a line without a body",
                     name);
}

static bool check_schedule(const json_t *line, struct error *error)
{
    const json_t *schedule = json_object_get(line, "schedule");
    if (!schedule) return true;
    if (json_object_size(line) > 2) return error_set(error, "a schedule takes a line of its own");
    return queue_name_valid(member_text(schedule, "name")) ||
           error_set(error, "a schedule needs a name, of 1 to 200 bytes without control characters");
}

/* For a queue's line, the record's body is left NULL. */
static bool check_line(json_t *line, struct record *record, struct buffer *decoded, struct error *error)
{
    if (!json_is_object(line))
        return error_set(error, "expected an object, such as {\"queue\":\"jobs\",\"body\":\"hello\"}");
    int bodies = !!json_object_get(line, "body") + !!json_object_get(line, "body_base64");
    enum line_kind kind = bodies ? ON_MESSAGE : json_object_get(line, "rules") ? ON_GROUP : ON_QUEUE;
    const char *name;
    json_t *value;
    json_object_foreach(line, name, value) if (!check_member(name, value, kind, error)) return false;
    struct slice queue = member_text(line, "queue");
    if (!queue.data) return error_set(error, "queue is missing");
    if (!queue_name_valid(queue)) return error_set(error, QUEUE_NAME_RULE);
    if (kind == ON_GROUP && member_text(line, "group").size == 0)
        return error_set(error, "rules needs a group beside it, such as \"group\":\"customer-7\"");
    if (bodies == 0) return check_schedule(line, error);
    if (bodies > 1) return error_set(error, "give either body or body_base64");
    if (!record_read(record, line, decoded))
        return error_set(error, decoded->failed ? "out of memory"
                                                : "body_base64 must be padded base64 without line breaks");
    record->delay_ms = member_number(line, "delay_ms");
    record->ttl_ms = member_number(line, "ttl_ms");
    if (timestamp_from_json(json_object_get(line, "at"), &record->at)) record->at = draft_time(record->at);
    return true;
}

static json_t *parse_line(struct slice text, struct error *error)
{
    json_error_t fault;
    json_t *line =
        json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (line) return line;
    const char *advice =
        memchr(text.data, '\0', text.size) || !slice_is_utf8(text)     ? "; the file must be UTF-8 text"
        : json_error_code(&fault) == json_error_premature_end_of_input ? "; each object takes one whole line"
                                                                       : "";
    error_set(error, "not JSON at column %d: %s%s", fault.column, fault.text, advice);
    return NULL;
}

static bool blame_line(int64_t number, struct error *error)
{
    return error_set(error, "line %" PRId64 ": %s", number, error->text);
}

static bool import_description(struct sink *sink, const char *queue, json_t *line, struct error *error)
{
    json_t *schedule = json_object_get(line, "schedule");
    const json_t *rules = json_object_get(line, "rules");
    if (rules) return sink->set_group(sink, queue, member_text(line, "group"), rules, error);
    if (!schedule) return sink->configure(sink, queue, line, error);
    json_t *name = json_incref(json_object_get(schedule, "name"));
    json_object_del(schedule, "name");
    bool done = sink->schedule(sink, queue, slice_of(json_string_value(name)), schedule, error);
    json_decref(name);
    return done;
}

static bool import_line(struct slice text, struct sink *sink, struct buffer *decoded, struct error *error)
{
    /* Files that were joined together have a mark at the start of each. */
    text = slice_trim(slice_skip_bom(text));
    if (text.size == 0) return true;
    json_t *line = parse_line(text, error);
    struct record record = {0};
    bool done = (line && check_line(line, &record, decoded, error)) || blame_line(sink->position, error);
    json_t *queue = json_incref(json_object_get(line, "queue"));
    json_object_del(line, "queue");
    if (done)
        done = record.body.data ? sink->put(sink, json_string_value(queue), &record, error)
                                : import_description(sink, json_string_value(queue), line, error);
    json_decref(queue);
    json_decref(line);
    return done;
}

static bool import_lines(struct line_reader *reader, struct sink *sink, struct buffer *decoded,
                         struct error *error)
{
    for (struct slice run; line_reader_next(reader, &run, error);) {
        if (run.size == 0) return true;
        progress_add(&sink->progress, (int64_t)run.size);
        while (run.size) {
            /* No JSON string holds a bare CR, so one can only end a line. */
            struct slice line = slice_cut(&run, '\n');
            do {
                sink->position++;
                if (!import_line(slice_cut(&line, '\r'), sink, decoded, error)) return false;
            } while (line.size);
        }
    }
    return blame_line(sink->position + 1, error);
}

bool jsonl_import(const char *where, struct sink *sink, struct error *error)
{
    struct line_reader reader = {.fd = input_open(where, error), .longest = LONGEST_LINE};
    if (reader.fd < 0) return false;
    sink->unit = "line";
    sink->progress = progress_start("Importing", PROGRESS_BYTES, line_reader_total(&reader));
    struct buffer decoded = {0};
    bool done = import_lines(&reader, sink, &decoded, error);
    buffer_free(&decoded);
    line_reader_free(&reader);
    close(reader.fd);
    return done;
}
