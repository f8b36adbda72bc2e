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

enum { LONGEST_QUOTED = 60 };

enum line_kind { ON_QUEUE = 1, ON_MESSAGE = 2, ON_GROUP = 4 };

enum member_type { TEXT, OBJECT, ARRAY, SWITCH, MILLISECONDS, TIME, PRIORITY };

static const struct member {
    struct slice name; /* Of a literal, so it ends in NUL. */
    enum member_type type;
    unsigned kinds;
} members[] = {
    {SLICE_INIT("queue"), TEXT, ON_QUEUE | ON_MESSAGE | ON_GROUP},
    {SLICE_INIT("body"), TEXT, ON_MESSAGE},
    {SLICE_INIT("body_base64"), TEXT, ON_MESSAGE},
    {SLICE_INIT("delay_ms"), MILLISECONDS, ON_MESSAGE},
    {SLICE_INIT("ttl_ms"), MILLISECONDS, ON_MESSAGE},
    {SLICE_INIT("at"), TIME, ON_MESSAGE},
    {SLICE_INIT("priority"), PRIORITY, ON_MESSAGE},
    {SLICE_INIT("group"), TEXT, ON_MESSAGE | ON_GROUP},
    {SLICE_INIT("tenant"), SWITCH, ON_MESSAGE},
    {SLICE_INIT("dedupe_key"), TEXT, ON_MESSAGE},
    {SLICE_INIT("source"), TEXT, ON_MESSAGE},
    {SLICE_INIT("attributes"), OBJECT, ON_MESSAGE},
    {SLICE_INIT("failures"), ARRAY, ON_MESSAGE},
    {SLICE_INIT("settings"), OBJECT, ON_QUEUE},
    {SLICE_INIT("labels"), OBJECT, ON_QUEUE},
    {SLICE_INIT("schedule"), OBJECT, ON_QUEUE},
    {SLICE_INIT("rules"), OBJECT, ON_GROUP},
};

/* Reused from line to line. */
struct line_memory {
    struct arena tree;
    struct buffer decoded;
};

static bool refuse_unknown(struct slice name, struct error *error)
{
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(members); i++) suggestion_offer(&suggestion, members[i].name.data);
    return error_set(error, "unknown member '%.*s'%s", SLICE_ARGS(slice_prefix(name, LONGEST_QUOTED)),
                     suggestion_hint(&suggestion));
}

/* What the value should have been, or NULL if it is that. */
static const char *type_fault(enum member_type type, const struct json_tree *value)
{
    int64_t number;
    switch (type) {
    case TEXT: return value->type == TREE_STRING ? NULL : "a string";
    case OBJECT: return value->type == TREE_OBJECT ? NULL : "an object";
    case ARRAY: return value->type == TREE_ARRAY ? NULL : "an array";
    case SWITCH: return value->type == TREE_BOOLEAN ? NULL : "true or false";
    case MILLISECONDS:
        return tree_integer(value, &number) && number >= 0 ? NULL : "a whole number, 0 or more";
    case TIME: return timestamp_from_json(value, &number) ? NULL : TIMESTAMP_JSON_RULE;
    case PRIORITY: return tree_integer(value, &number) && priority_valid(number) ? NULL : PRIORITY_RULE;
    }
    return NULL;
}

static bool check_member(const struct json_tree *value, enum line_kind kind, struct error *error)
{
    const struct member *member = members;
    while (member < members + COUNT_OF(members) && !slice_equal(member->name, value->name)) member++;
    if (member == members + COUNT_OF(members)) return refuse_unknown(value->name, error);
    const char *name = member->name.data, *wanted = type_fault(member->type, value);
    if (wanted) return error_set(error, "%s must be %s", name, wanted);
    if (member->kinds & kind) return true;
    if (kind == ON_GROUP) return error_set(error, "%s belongs on a line without rules", name);
    return error_set(error,
                     kind == ON_QUEUE ? "%s needs a body or body_base64 beside it"
                                      : "%s belongs on a line without a body",
                     name);
}

static bool check_schedule(const struct json_tree *line, struct error *error)
{
    const struct json_tree *schedule = tree_get(line, "schedule");
    if (!schedule) return true;
    if (line->count > 2) return error_set(error, "a schedule takes a line of its own");
    return queue_name_valid(tree_get_string(schedule, "name")) ||
           error_set(error, "a schedule needs a name, of 1 to 200 bytes without control characters");
}

/* For a queue's line, the record's body is left NULL. */
static bool check_line(const struct json_tree *line, struct record *record, struct buffer *decoded,
                       struct error *error)
{
    if (line->type != TREE_OBJECT)
        return error_set(error, "expected an object, such as {\"queue\":\"jobs\",\"body\":\"hello\"}");
    int bodies = !!tree_get(line, "body") + !!tree_get(line, "body_base64");
    enum line_kind kind = bodies ? ON_MESSAGE : tree_get(line, "rules") ? ON_GROUP : ON_QUEUE;
    TREE_FOREACH (member, line)
        if (!check_member(member, kind, error)) return false;
    struct slice queue = tree_get_string(line, "queue");
    if (!queue.data) return error_set(error, "queue is missing");
    if (!queue_name_valid(queue)) return error_set(error, QUEUE_NAME_RULE);
    if (kind == ON_GROUP && tree_get_string(line, "group").size == 0)
        return error_set(error, "rules needs a group beside it, such as \"group\":\"customer-7\"");
    if (bodies == 0) return check_schedule(line, error);
    if (bodies > 1) return error_set(error, "give either body or body_base64");
    if (!record_read(record, line, decoded))
        return error_set(error, decoded->failed ? "out of memory"
                                                : "body_base64 must be padded base64 without line breaks");
    record->delay_ms = tree_get_integer(line, "delay_ms");
    record->ttl_ms = tree_get_integer(line, "ttl_ms");
    const struct json_tree *at = tree_get(line, "at");
    if (at && timestamp_from_json(at, &record->at)) record->at = draft_time(record->at);
    return true;
}

static bool refuse_syntax(struct slice text, const json_error_t *fault, struct error *error)
{
    const char *advice =
        memchr(text.data, '\0', text.size) || !slice_is_utf8(text)    ? "; the file must be UTF-8 text"
        : json_error_code(fault) == json_error_premature_end_of_input ? "; each object takes one whole line"
                                                                      : "";
    return error_set(error, "not JSON at column %d: %s%s", fault->column, fault->text, advice);
}

static bool parse_line(struct slice text, struct arena *arena, struct json_tree *line, struct error *error)
{
    struct tree_rules rules = {.nesting_max = TREE_NESTING_MAX, .values_max = UINT32_MAX, .is_strict = true};
    arena_reset(arena);
    enum tree_status status = tree_read(arena, text, rules, line);
    if (status == TREE_OK) return true;
    if (status == TREE_NO_MEMORY) return error_set(error, "out of memory");
    json_error_t fault = tree_explain(text, JSON_DECODE_ANY);
    return refuse_syntax(text, &fault, error);
}

static bool blame_line(int64_t number, struct error *error)
{
    return error_set(error, "line %" PRId64 ": %s", number, error->text);
}

static bool describe(struct sink *sink, const char *queue, json_t *line, struct error *error)
{
    json_t *schedule = json_object_get(line, "schedule");
    const json_t *rules = json_object_get(line, "rules");
    if (rules) return sink->set_group(sink, queue, member_text(line, "group"), rules, error);
    json_object_del(line, "queue");
    if (!schedule) return sink->configure(sink, queue, line, error);
    json_t *name = json_incref(json_object_get(schedule, "name"));
    json_object_del(schedule, "name");
    bool done = sink->schedule(sink, queue, slice_of(json_string_value(name)), schedule, error);
    json_decref(name);
    return done;
}

/* A description is passed on without some of its members, and only Jansson's tree can be edited. */
static bool import_description(struct sink *sink, const char *queue, struct slice text, struct error *error)
{
    json_error_t fault;
    json_t *line = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &fault);
    bool done = line ? describe(sink, queue, line, error)
                     : refuse_syntax(text, &fault, error) || blame_line(sink->position, error);
    json_decref(line);
    return done;
}

static bool import_line(struct slice text, struct sink *sink, struct line_memory *memory, struct error *error)
{
    /* Files that were joined together have a mark at the start of each. */
    text = slice_trim(slice_skip_bom(text));
    if (text.size == 0) return true;
    struct json_tree line;
    struct record record = {0};
    if (!parse_line(text, &memory->tree, &line, error) ||
        !check_line(&line, &record, &memory->decoded, error))
        return blame_line(sink->position, error);
    char queue[QUEUE_NAME_MAX + 1];
    *put_slice(queue, tree_get_string(&line, "queue")) = '\0';
    return record.body.data ? sink->put(sink, queue, &record, error)
                            : import_description(sink, queue, text, error);
}

static bool import_lines(struct line_reader *reader, struct sink *sink, struct line_memory *memory,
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
                if (!import_line(slice_cut(&line, '\r'), sink, memory, error)) return false;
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
    struct line_memory memory = {0};
    bool done = import_lines(&reader, sink, &memory, error);
    arena_free(&memory.tree);
    buffer_free(&memory.decoded);
    line_reader_free(&reader);
    close(reader.fd);
    return done;
}
