#include "store/engine/codec.h"

#include "queue/schedule_spec.h"
#include "queue/search_terms.h"

/* These structs travel as rows of numbers. */
#define NUMBERS_FROM(type, first, end) ((offsetof(type, end) - offsetof(type, first)) / sizeof(int64_t))
enum {
    STATS_NUMBERS = NUMBERS_FROM(struct queue_stats, ready, paused),
    TOTALS_NUMBERS = NUMBERS_FROM(struct store_totals, queues, disk_full),
};
_Static_assert(STATS_NUMBERS == 37 && TOTALS_NUMBERS == 29, "raise FORWARDING_VERSION");

#define CODE(codec, field)                                                                                   \
    ((codec)->out ? wire_add_signed((codec)->out, (int64_t)(field))                                          \
                  : (void)((field) = (__typeof__(field))wire_get_signed(&(codec)->in)))

static void require(struct codec *codec, bool sound)
{
    if (!sound && !codec->out) codec->in = (struct wire){.failed = true};
}

void code_numbers(struct codec *codec, int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) CODE(codec, numbers[i]);
}

/* NULL text is encoded differently from empty text. */
static inline void code_text(struct codec *codec, struct slice *text)
{
    if (codec->out) {
        wire_add(codec->out, text->data ? text->size + 1 : 0);
        buffer_add(codec->out, *text);
        return;
    }
    uint64_t size = wire_get(&codec->in);
    *text = size ? wire_get_bytes(&codec->in, size - 1) : (struct slice){0};
}

/* Decoding makes the array, zeroed. Every item takes a byte or more, which bounds it by the input. */
static void *code_array(struct codec *codec, const void *items, uint32_t *count, size_t item_size)
{
    if (codec->out) return (void *)items;
    void *made = *count <= codec->in.rest.size ? arena_alloc(codec->arena, *count * item_size) : NULL;
    require(codec, made);
    if (!made) *count = 0;
    return made ? memset(made, 0, *count * item_size) : NULL;
}

static void code_draft(struct codec *codec, struct draft *draft)
{
    code_text(codec, &draft->body);
    CODE(codec, draft->checksum);
    bool has_options = draft->options;
    CODE(codec, has_options);
    struct draft_options *options =
        has_options ? code_array(codec, draft->options, &(uint32_t){1}, sizeof *options) : NULL;
    if (!options) return;
    draft->options = options;
    CODE(codec, options->delay);
    CODE(codec, options->ttl);
    CODE(codec, options->at);
    CODE(codec, options->priority);
    CODE(codec, options->is_tenant);
    CODE(codec, options->key_from_content);
    CODE(codec, options->may_be_undeliverable);
    struct slice *texts[] = {&options->group, &options->dedupe_key, &options->attributes, &options->source,
                             &options->failures};
    for (size_t i = 0; i < COUNT_OF(texts); i++) code_text(codec, texts[i]);
}

static void code_fetch(struct codec *codec, struct op *op)
{
    CODE(codec, op->fetch.wait);
    CODE(codec, op->fetch.lease_ms);
    CODE(codec, op->fetch.end);
    CODE(codec, op->fetch.target_end);
    CODE(codec, op->fetch.most_urgent);
    CODE(codec, op->fetch.is_timed);
    require(codec, op->fetch.end <= END_RIGHT && op->fetch.target_end <= END_RIGHT);
    code_text(codec, &op->fetch.target);
    CODE(codec, op->fetch.other_count);
    if (op->fetch.other_count == 0) return;
    struct slice *others = code_array(codec, op->fetch.others, &op->fetch.other_count, sizeof *others);
    op->fetch.others = others;
    for (size_t i = 0; i < op->fetch.other_count; i++) code_text(codec, &others[i]);
}

static void code_receipt(struct codec *codec, struct receipt *receipt)
{
    CODE(codec, receipt->id);
    CODE(codec, receipt->delivery);
    CODE(codec, receipt->store);
    CODE(codec, receipt->first_id);
}

static void code_lease(struct codec *codec, struct op *op)
{
    code_receipt(codec, &op->lease.receipt);
    CODE(codec, op->lease.ms);
    CODE(codec, op->lease.refunds_try);
    CODE(codec, op->lease.accepts_earlier);
    bool has_failed = op->lease.failure;
    CODE(codec, has_failed);
    struct failure_report *failure =
        has_failed ? code_array(codec, op->lease.failure, &(uint32_t){1}, sizeof *failure) : NULL;
    if (!failure) return;
    op->lease.failure = failure;
    code_text(codec, &failure->reason);
    CODE(codec, failure->is_final);
    code_text(codec, &failure->dead_letter_queue);
}

static struct setting_pair *code_pairs(struct codec *codec, const struct setting_pair *given, uint32_t *count)
{
    struct setting_pair *pairs = code_array(codec, given, count, sizeof *pairs);
    for (size_t i = 0; i < *count; i++) {
        code_text(codec, &pairs[i].name);
        code_text(codec, &pairs[i].value);
        CODE(codec, pairs[i].from_api);
    }
    return pairs;
}

static void code_schedule(struct codec *codec, struct op *op)
{
    code_text(codec, &op->schedule.name);
    code_text(codec, &op->schedule.definition);
    struct error unused; /* The store refuses a schedule that comes without its zone. */
    if (!codec->out && op->kind == OP_SET_SCHEDULE)
        op->schedule.zone = zone_load(schedule_spec_of(op->schedule.definition).time_zone, &unused);
}

static void code_reschedule(struct codec *codec, struct op *op)
{
    CODE(codec, op->reschedule.id);
    CODE(codec, op->reschedule.at);
    CODE(codec, op->reschedule.delay);
    CODE(codec, op->reschedule.priority);
    CODE(codec, op->reschedule.sets_time);
    CODE(codec, op->reschedule.sets_priority);
}

static void code_group_rules(struct codec *codec, struct slice *name, struct group_rules *rules)
{
    code_text(codec, name);
    CODE(codec, rules->rate);
    CODE(codec, rules->concurrency);
    CODE(codec, rules->paused);
}

static void code_group_change(struct codec *codec, struct op *op)
{
    code_group_rules(codec, &op->group.name, &op->group.rules);
    CODE(codec, op->group.sets_rate);
    CODE(codec, op->group.sets_concurrency);
    CODE(codec, op->group.sets_paused);
}

static void code_redrive(struct codec *codec, struct op *op)
{
    code_text(codec, &op->redrive.target);
    code_text(codec, &op->redrive.scope);
    require(codec, scope_valid(op->redrive.scope));
    struct redrive_options *options =
        code_array(codec, redrive_options_of(op), &(uint32_t){1}, sizeof *options);
    if (!options) return;
    code_text(codec, &options->source);
    CODE(codec, options->rate);
    CODE(codec, options->id_count);
    int64_t *ids = code_array(codec, options->ids, &options->id_count, sizeof *ids);
    code_numbers(codec, ids, options->id_count);
    if (codec->out) return;
    options->ids = ids;
    op->redrive.options = options;
}

static void code_browse(struct codec *codec, struct op *op)
{
    CODE(codec, op->browse.after);
    CODE(codec, op->browse.states);
    struct search_terms *terms =
        op->kind == OP_SEARCH ? code_array(codec, op->browse.terms, &(uint32_t){1}, sizeof *terms) : NULL;
    if (!terms) return;
    op->browse.terms = terms;
    struct slice *texts[] = {&terms->contains, &terms->attributes, &terms->group, &terms->source};
    for (size_t i = 0; i < COUNT_OF(texts); i++) code_text(codec, texts[i]);
    CODE(codec, terms->first_id);
}

static void code_one(struct codec *codec, struct op *op)
{
    CODE(codec, op->one.first_id);
    CODE(codec, op->one.ms);
    CODE(codec, op->one.priority);
    CODE(codec, op->one.most);
    CODE(codec, op->one.locator);
    CODE(codec, op->one.is_final);
    CODE(codec, op->one.without_payload);
}

static void code_request(struct codec *codec, struct op *op)
{
    CODE(codec, op->kind);
    CODE(codec, op->flags);
    CODE(codec, op->count);
    code_text(codec, &op->queue);
    require(codec, op->kind <= OP_END_SESSION);
    if (op_is_delivery(op)) code_fetch(codec, op);
    if (op_is_redrive(op)) code_redrive(codec, op);
    if (op_is_on_schedules(op)) code_schedule(codec, op);
    if (op_has_one(op)) code_one(codec, op);
    switch (op->kind) {
    case OP_PUT:
        CODE(codec, op->put.end);
        require(codec, op->put.end <= END_RIGHT);
        op->put.drafts = code_array(codec, op->put.drafts, &op->count, sizeof *op->put.drafts);
        for (size_t i = 0; i < op->count; i++) code_draft(codec, &op->put.drafts[i]);
        break;
    case OP_CONFIRM:
    case OP_RELEASE:
    case OP_EXTEND: code_lease(codec, op); break;
    case OP_BROWSE:
    case OP_SEARCH: code_browse(codec, op); break;
    case OP_TRIM:
    case OP_RANGE: CODE(codec, op->range.start), CODE(codec, op->range.stop); break;
    case OP_GET_MESSAGE:
    case OP_CANCEL_REDRIVE:
    case OP_REMOVE: CODE(codec, op->id); break;
    case OP_FIND_EQUAL: CODE(codec, op->equal.most_compared); __attribute__((fallthrough));
    case OP_REMOVE_EQUAL: code_text(codec, &op->equal.body), CODE(codec, op->equal.limit); break;
    case OP_RESCHEDULE: code_reschedule(codec, op); break;
    case OP_SET_GROUP: code_group_change(codec, op); break;
    case OP_FLUSH_GROUP: code_text(codec, &op->group.name), code_text(codec, &op->group.source); break;
    case OP_COUNT: CODE(codec, op->matching.older_than), CODE(codec, op->matching.min_deliveries); break;
    case OP_LIST_GROUPS:
        CODE(codec, op->list_groups.ready);
        CODE(codec, op->list_groups.key);
        CODE(codec, op->list_groups.own_rules_only);
        break;
    case OP_LIST: CODE(codec, op->cursor), code_text(codec, &op->sources_of); break;
    case OP_CONFIGURE:
        op->pairs = code_pairs(codec, op->pairs, &op->count), CODE(codec, op->is_dry_run);
        break;
    case OP_MODE: CODE(codec, op->mode), require(codec, op->mode <= MODE_QUIESCENT); break;
    default: break;
    }
}

void code_requests(struct codec *codec, struct op **ops, uint32_t *count)
{
    CODE(codec, *count);
    *ops = code_array(codec, *ops, count, sizeof **ops);
    for (size_t i = 0; i < *count; i++) code_request(codec, &(*ops)[i]);
}

static void code_message(struct codec *codec, struct message *message)
{
    code_receipt(codec, &message->receipt);
    code_numbers(codec, &message->put_at, NUMBERS_FROM(struct message, put_at, state));
    CODE(codec, message->state);
    CODE(codec, message->is_tenant);
    CODE(codec, message->counts.lapses);
    CODE(codec, message->counts.releases);
    CODE(codec, message->counts.deaths);
    CODE(codec, message->counts.revivals);
    require(codec, message->state <= MESSAGE_DEAD);
    struct slice *texts[] = {&message->body,       &message->group,  &message->dedupe_key,
                             &message->attributes, &message->source, &message->failures};
    for (size_t i = 0; i < COUNT_OF(texts); i++) code_text(codec, texts[i]);
}

static void code_stats(struct codec *codec, struct queue_stats *stats)
{
    code_text(codec, &stats->name);
    code_text(codec, &stats->children);
    code_text(codec, &stats->dead_letter_queue);
    code_numbers(codec, &stats->ready, STATS_NUMBERS);
    CODE(codec, stats->paused);
    CODE(codec, stats->alias);
    CODE(codec, stats->full);
    CODE(codec, stats->capped);
    CODE(codec, stats->in_settings_file);
    CODE(codec, stats->fed_others);
}

static void code_schedule_info(struct codec *codec, struct schedule_info *info)
{
    code_text(codec, &info->name);
    code_text(codec, &info->definition);
    code_numbers(codec, &info->last_at, NUMBERS_FROM(struct schedule_info, last_at, refusal));
    CODE(codec, info->refusal);
    CODE(codec, info->lacks_zone);
    require(codec, info->refusal <= OP_UNSUPPORTED);
}

static void code_group_stats(struct codec *codec, struct group_stats *stats)
{
    code_group_rules(codec, &stats->name, &stats->rules);
    code_numbers(codec, &stats->ready, NUMBERS_FROM(struct group_stats, ready, rules));
    CODE(codec, stats->capped);
}

static void code_redrive_info(struct codec *codec, struct redrive_info *info)
{
    code_numbers(codec, &info->id, NUMBERS_FROM(struct redrive_info, id, state));
    CODE(codec, info->state);
    CODE(codec, info->refusal);
    require(codec, info->state <= REDRIVE_FAILED && info->refusal <= OP_UNSUPPORTED);
    struct slice *texts[] = {&info->cause, &info->target, &info->source};
    for (size_t i = 0; i < COUNT_OF(texts); i++) code_text(codec, texts[i]);
}

static void code_outcome(struct codec *codec, struct op *op)
{
    CODE(codec, op->found);
    if (op->kind == OP_PUT) {
        for (size_t i = 0; i < op->count; i++)
            CODE(codec, op->put.drafts[i].id), CODE(codec, op->put.drafts[i].duplicate);
    } else if (op->kind == OP_FIND_EQUAL) {
        op->indexes = code_array(codec, op->indexes, &op->found, sizeof *op->indexes);
        code_numbers(codec, op->indexes, op->found);
    } else if (op->kind == OP_CONFIGURE) {
        op->settings = code_pairs(codec, op->settings, &op->found);
    } else if (op->kind == OP_STATS || op->kind == OP_LIST) {
        op->queues = code_array(codec, op->queues, &op->found, sizeof *op->queues);
        for (size_t i = 0; i < op->found; i++) code_stats(codec, &op->queues[i]);
    } else if (op_is_on_schedules(op)) {
        op->schedules = code_array(codec, op->schedules, &op->found, sizeof *op->schedules);
        for (size_t i = 0; i < op->found; i++) code_schedule_info(codec, &op->schedules[i]);
    } else if (op->kind == OP_SET_GROUP || op->kind == OP_LIST_GROUPS) {
        op->groups = code_array(codec, op->groups, &op->found, sizeof *op->groups);
        for (size_t i = 0; i < op->found; i++) code_group_stats(codec, &op->groups[i]);
    } else if (op_is_on_redrive_tasks(op)) {
        op->redrives = code_array(codec, op->redrives, &op->found, sizeof *op->redrives);
        for (size_t i = 0; i < op->found; i++) code_redrive_info(codec, &op->redrives[i]);
    } else if (op->found) {
        op->messages = code_array(codec, op->messages, &op->found, sizeof *op->messages);
        for (size_t i = 0; i < op->found; i++) code_message(codec, &op->messages[i]);
    }
    if (op_is_delivery(op) && op->fetch.other_count) code_text(codec, &op->queue);
    if (op->kind != OP_LIST ||
        !(op->totals = code_array(codec, op->totals, &(uint32_t){1}, sizeof *op->totals)))
        return;
    code_numbers(codec, &op->totals->queues, TOTALS_NUMBERS);
    CODE(codec, op->totals->disk_full);
}

void code_results(struct codec *codec, struct op *ops, uint32_t count)
{
    for (struct op *op = ops; op < ops + count; op++) {
        CODE(codec, op->status);
        CODE(codec, op->number);
        CODE(codec, op->position);
        require(codec, op->status <= OP_UNSUPPORTED);
        if (op->status == OP_OK) {
            code_outcome(codec, op);
            continue;
        }
        struct slice cause = {0};
        if (codec->out && op->cause) cause = (struct slice){op->cause, strlen(op->cause) + 1};
        code_text(codec, &cause);
        require(codec, cause.size == 0 || cause.data[cause.size - 1] == '\0');
        op_refuse(op, op->status, cause.size ? cause.data : NULL);
    }
}
