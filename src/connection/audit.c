#include "connection/audit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/log.h"
#include "connection/state.h"
#include "queue/settings.h"

enum {
    LINES_A_PERIOD = 1000,
    ROUTINE_LINES_A_PERIOD = 10,
};

struct action {
    const char *name;
    int64_t (*count)(const struct op *op); /* Of the messages that it affected; or NULL. */
    bool is_routine; /* Programs do it in ordinary work. It is logged only if it affects a message. */
    void (*add_details)(struct buffer *line, const struct op *op);
};

struct tally_key {
    const struct token *token;
    const char *action;
};

/* What one token has done of one action in this period. */
struct audit_tally {
    UT_hash_handle hh;
    struct tally_key key;
    int64_t lines, left_out;
    int64_t count, largest_count; /* Of the messages in the lines that were left out. */
    size_t largest_queue_size;
    char largest_queue[QUEUE_NAME_MAX];
};

/* Quoted, so that no client's text can pass for a field of its own. */
static void add_text(struct buffer *line, const char *field, struct slice text)
{
    buffer_printf(line, " %s=", field);
    json_add_string(line, slice_prefix(text, MESSAGE_KEY_MAX));
}

static void add_number(struct buffer *line, const char *field, int64_t number)
{
    buffer_printf(line, " %s=%" PRId64, field, number);
}

static int64_t by_number(const struct op *op)
{
    return op->number;
}

static int64_t in_any_state(const struct op *op)
{
    return op->position;
}

static int64_t to_be_moved(const struct op *op)
{
    return op->found ? op->redrives->total : 0;
}

static int64_t moved_so_far(const struct op *op)
{
    return op->found ? op->redrives->moved : 0;
}

static void add_flush(struct buffer *line, const struct op *op)
{
    if (op->kind == OP_FLUSH_GROUP && op->group.source.size)
        add_text(line, "source", op->group.source);
    else if (op->kind == OP_FLUSH_GROUP)
        add_text(line, "group", op->group.name);
    if (op->flags & OP_LEASED_TOO) buffer_add(line, SLICE(" leased=true"));
}

static void add_redrive(struct buffer *line, const struct op *op)
{
    const struct redrive_options *options = redrive_options_of(op);
    if (op->kind == OP_START_REDRIVE && op->found) add_number(line, "redrive", op->redrives->id);
    if (op->redrive.target.size) add_text(line, "to", op->redrive.target);
    if (options->source.size) add_text(line, "source", options->source);
    if (options->rate) add_number(line, "rate_per_hour", options->rate);
    for (size_t i = 0; i < options->id_count; i++) add_number(line, "id", options->ids[i]);
}

static void add_cancelled(struct buffer *line, const struct op *op)
{
    add_number(line, "redrive", op->id);
}

static void add_kicked(struct buffer *line, const struct op *op)
{
    if (op->one.first_id) add_number(line, "id", op->one.first_id);
}

static void add_pause(struct buffer *line, const struct op *op)
{
    add_number(line, "for_ms", op->one.ms);
}

/* A label is free text that may be private, so only its name is given. */
static void add_settings(struct buffer *line, const struct op *op)
{
    for (const struct setting_pair *pair = op->pairs; pair < op->pairs + op->count; pair++) {
        struct error ignored;
        const struct setting *setting = setting_find(pair->name, &ignored);
        if (setting && pair->value.data)
            add_text(line, setting->name, pair->value);
        else
            add_text(line, pair->value.data ? "set" : "unset", pair->name);
    }
}

static void add_group_rule(struct buffer *line, const char *field, int64_t value)
{
    if (value == OP_FROM_SETTINGS)
        add_text(line, "unset", slice_of(field));
    else
        add_number(line, field, value);
}

static void add_group_rules(struct buffer *line, const struct op *op)
{
    const struct group_rules *rules = &op->group.rules;
    add_text(line, "group", op->group.name);
    if (op->group.sets_rate) add_group_rule(line, "rate_per_hour", rules->rate);
    if (op->group.sets_concurrency) add_group_rule(line, "concurrency", rules->concurrency);
    if (op->group.sets_paused) buffer_printf(line, " paused=%s", rules->paused ? "true" : "false");
}

static void add_schedule(struct buffer *line, const struct op *op)
{
    add_text(line, "schedule", op->schedule.name);
}

static void add_mode(struct buffer *line, const struct op *op)
{
    add_text(line, "mode", slice_of(server_mode_name(op->mode)));
}

static const struct action actions[OP_END_SESSION + 1] = {
    [OP_FLUSH] = {"flush", .count = by_number, .add_details = add_flush},
    [OP_FLUSH_GROUP] = {"flush", .count = by_number, .add_details = add_flush},
    [OP_EXPIRE] = {"expire", .count = by_number, .is_routine = true},
    [OP_TRIM] = {"trim", .count = by_number, .is_routine = true},
    [OP_DELETE] = {"delete", .count = in_any_state},
    [OP_START_REDRIVE] = {"start_redrive", .count = to_be_moved, .add_details = add_redrive},
    [OP_CANCEL_REDRIVE] = {"cancel_redrive", .count = moved_so_far, .add_details = add_cancelled},
    [OP_REDRIVE] = {"redrive", .count = by_number, .add_details = add_redrive},
    [OP_MAKE_READY] = {"kick", .count = by_number, .is_routine = true, .add_details = add_kicked},
    [OP_PAUSE] = {"pause", .add_details = add_pause},
    [OP_CONFIGURE] = {"settings", .add_details = add_settings},
    [OP_SET_GROUP] = {"group_rules", .add_details = add_group_rules},
    [OP_SET_SCHEDULE] = {"set_schedule", .add_details = add_schedule},
    [OP_DELETE_SCHEDULE] = {"delete_schedule", .add_details = add_schedule},
    [OP_MODE] = {"mode", .add_details = add_mode},
};

bool audit_covers(const struct op *op)
{
    return actions[op->kind].name != NULL;
}

static const struct action *action_of(const struct op *op)
{
    static const struct action redis_del = {"del", .count = by_number, .is_routine = true};
    return op->flags & OP_IF_READY ? &redis_del : &actions[op->kind];
}

static int64_t count_of(const struct op *op)
{
    return action_of(op)->count ? action_of(op)->count(op) : 0;
}

/* Whether it has changed something, or may have: a store that went away does not say. */
static bool had_effect(const struct op *op)
{
    if (op->kind == OP_MODE && op->mode == MODE_UNCHANGED) return false;
    if (op->kind == OP_CONFIGURE && (!op->count || op->is_dry_run)) return false;
    if (count_of(op) > 0) return true;
    if (action_of(op)->is_routine) return false;
    return op->status == OP_UNAVAILABLE || (op->status == OP_OK && (op->kind != OP_CONFIGURE || op->number));
}

static void begin_line(struct buffer *line, struct tally_key key)
{
    buffer_printf(line, "audit: action=%s", key.action);
    if (key.token) add_text(line, "token", key.token->name);
}

/* NULL when out of memory. */
static struct audit_tally *obtain_tally(struct frontend_worker *worker, struct tally_key key)
{
    struct audit_tally *tally;
    HASH_FIND(hh, worker->audit_tallies, &key, sizeof key, tally);
    if (tally) return tally;
    if (!worker->audit_tallies &&
        saker_tell(worker->frontend->service.runtime, worker->supervisor, AUDIT_PERIOD_BEGUN, 0) != SAKER_OK)
        return NULL;
    if (!(tally = calloc(1, sizeof *tally))) return NULL;
    tally->key = key;
    HASH_ADD(hh, worker->audit_tallies, key, sizeof key, tally);
    if (table_added(tally)) return tally;
    free(tally);
    return NULL;
}

static void leave_out(struct audit_tally *tally, struct slice queue, int64_t count)
{
    tally->left_out++;
    tally->count += count;
    if (count <= tally->largest_count) return;
    tally->largest_count = count;
    tally->largest_queue_size = MIN(queue.size, sizeof tally->largest_queue);
    if (queue.size) memcpy(tally->largest_queue, queue.data, tally->largest_queue_size);
}

static void audit_op(struct pipeline *pipeline, const struct token *token, const struct op *op)
{
    const struct action *action = action_of(op);
    struct tally_key key = {token, action->name};
    struct audit_tally *tally = obtain_tally(pipeline->worker, key);
    if (tally && ++tally->lines > (action->is_routine ? ROUTINE_LINES_A_PERIOD : LINES_A_PERIOD)) {
        leave_out(tally, op->queue, count_of(op));
        return;
    }
    struct buffer line = {0};
    begin_line(&line, key);
    if (op->flags & OP_ALL_QUEUES)
        buffer_add(&line, SLICE(" queue=*"));
    else if (op->kind != OP_MODE)
        add_text(&line, "queue", op->queue);
    if (action->count) add_number(&line, "count", count_of(op));
    if (op->status != OP_OK) buffer_printf(&line, " error=%s", op_status_name(op->status));
    if (action->add_details) action->add_details(&line, op);
    pipeline_log(pipeline, LOG_LEVEL_INFO, buffer_slice(&line));
    buffer_free(&line);
}

void audit_ops(struct pipeline *pipeline, uint32_t first)
{
    const struct client *client = &pipeline->client;
    const struct request *request = client->requests + pipeline->answered;
    for (uint32_t at = first, request_start = pipeline->answered_ops; at < client->batch.done; at++) {
        while (at >= request_start + request->op_count) request_start += request++->op_count;
        const struct op *op = &client->batch.ops[at];
        if (audit_covers(op) && had_effect(op)) audit_op(pipeline, request->token, op);
    }
}

void client_audit(const struct client *client, const struct request *request, const char *action,
                  struct slice details)
{
    struct buffer line = {0};
    begin_line(&line, (struct tally_key){request->token, action});
    if (details.size) buffer_printf(&line, " %.*s", SLICE_ARGS(details));
    pipeline_log(pipeline_of(client), LOG_LEVEL_INFO, buffer_slice(&line));
    buffer_free(&line);
}

static void log_left_out(const struct audit_tally *tally)
{
    struct buffer line = {0};
    begin_line(&line, tally->key);
    add_number(&line, "left_out", tally->left_out);
    if (tally->count) {
        add_number(&line, "count", tally->count);
        add_number(&line, "largest_count", tally->largest_count);
        add_text(&line, "largest_queue", (struct slice){tally->largest_queue, tally->largest_queue_size});
    }
    if (!line.failed) log_info("%.*s", SLICE_ARGS(buffer_slice(&line)));
    buffer_free(&line);
}

void audit_end_period(struct frontend_worker *worker)
{
    struct audit_tally *tally = worker->audit_tallies;
    HASH_CLEAR(hh, worker->audit_tallies);
    for (struct audit_tally *next; tally; tally = next) {
        next = tally->hh.next;
        if (tally->left_out) log_left_out(tally);
        free(tally);
    }
}
