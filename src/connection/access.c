#include "connection/access.h"

#include "queue/schedule_spec.h"

/* Any one of these rights allows the operation. A kind that is not listed is refused. */
static const uint8_t rights_for[OP_END_SESSION + 1] = {
    [OP_PUT] = RIGHT_PRODUCE,
    [OP_TAKE] = RIGHT_CONSUME,
    [OP_LEASE] = RIGHT_CONSUME,
    [OP_OPEN] = RIGHT_CONSUME,
    [OP_MOVE] = RIGHT_CONSUME,
    [OP_CONFIRM] = RIGHT_CONSUME,
    [OP_RELEASE] = RIGHT_CONSUME,
    [OP_EXTEND] = RIGHT_CONSUME,
    [OP_CLOSE] = RIGHT_CONSUME,
    [OP_ABORT] = RIGHT_CONSUME,
    [OP_PEEK] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_BROWSE] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_RANGE] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_REMOVE] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_REMOVE_EQUAL] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_REDRIVE] = RIGHT_ADMIN,
    [OP_EXPIRE] = RIGHT_ADMIN,
    [OP_FLUSH] = RIGHT_ADMIN,
    [OP_DELETE] = RIGHT_ADMIN,
    [OP_SET_SCHEDULE] = RIGHT_ADMIN,
    [OP_DELETE_SCHEDULE] = RIGHT_ADMIN,
    [OP_GET_SCHEDULE] = RIGHT_CONSUME | RIGHT_ADMIN, /* These two show bodies, as a peek does. */
    [OP_LIST_SCHEDULES] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_RESCHEDULE] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_LIST_GROUPS] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_SET_GROUP] = RIGHT_ADMIN,
    [OP_FLUSH_GROUP] = RIGHT_ADMIN,
    [OP_COUNT] = RIGHTS_ALL,
    [OP_STATS] = RIGHTS_ALL,
    [OP_LIST] = RIGHTS_ALL,
    [OP_CONFIGURE] = RIGHTS_ALL, /* Reading only: `allows` checks for changes. */
    [OP_MODE] = RIGHTS_ALL,      /* Likewise. */
};

static bool is_server_admin(const struct token *token)
{
    return (token->rights & RIGHT_ADMIN) && !token->patterns.size;
}

/* Whether the token may use this queue. Naming `a+b` can subscribe it to `a`, whose messages it then
 * receives, so the token must cover `a` too. */
static bool covers(const struct token *token, const struct op *op, struct slice queue)
{
    if (!token_covers(token, queue)) return false;
    for (size_t i = 1; (op->flags & OP_SUBSCRIBE) && i < queue.size; i++)
        if (queue.data[i] == '+' && !token_covers(token, slice_prefix(queue, i))) return false;
    return true;
}

/* A setting that names other queues moves messages to or from them, so the token must cover those too. */
static bool covers_setting(const struct token *token, const struct setting_pair *pair)
{
    struct error ignored;
    const struct setting *setting = setting_find(pair->name, &ignored);
    if (!setting || !pair->value.size) return true;
    if (setting->type == SETTING_QUEUE) return token_covers(token, pair->value);
    for (struct slice rest = pair->value; setting->type == SETTING_QUEUES && rest.size;)
        if (!token_covers(token, slice_trim(slice_cut(&rest, ',')))) return false;
    return true;
}

static bool covers_other_queues(const struct token *token, const struct op *op)
{
    if (op->kind == OP_CONFIGURE) {
        for (uint32_t i = 0; i < op->count; i++)
            if (!covers_setting(token, &op->pairs[i])) return false;
    }
    for (uint32_t i = 0; op->kind == OP_PUT && i < op->count; i++) {
        /* A redrive would send the message to its `source` queue. */
        const struct draft_options *options = op->put.drafts[i].options;
        if (options && options->source.size && !token_covers(token, options->source)) return false;
    }
    if (op->kind == OP_SET_SCHEDULE) {
        struct slice source = schedule_spec_of(op->schedule.definition).options.source;
        if (source.size && !token_covers(token, source)) return false;
    }
    if (op_is_delivery(op)) {
        for (uint32_t i = 0; i < op->fetch.other_count; i++)
            if (!covers(token, op, op->fetch.others[i])) return false;
    }
    bool has_target = op->kind == OP_MOVE || (op->kind == OP_REDRIVE && op->fetch.target.size);
    return !has_target || covers(token, op, op->fetch.target);
}

/* Any token can bring a queue into being, and frameworks such as Celery give it their defaults as they do. */
static bool only_creates(const struct op *op)
{
    struct error ignored;
    for (uint32_t i = 0; i < op->count; i++) {
        const struct setting *setting = setting_find(op->pairs[i].name, &ignored);
        if (!setting || !setting->is_client_default) return false;
    }
    return op->flags & OP_IF_NEW;
}

static bool allows(const struct token *token, const struct op *op)
{
    if (op->kind >= COUNT_OF(rights_for) || !(token->rights & rights_for[op->kind])) return false;
    if (op->kind == OP_MODE) return op->mode == MODE_UNCHANGED || is_server_admin(token);
    if (op->kind == OP_CONFIGURE && op->count && !(token->rights & RIGHT_ADMIN) && !only_creates(op))
        return false;
    if (op->kind == OP_LIST || !token->patterns.size) return true;
    return !(op->flags & OP_ALL_QUEUES) && covers(token, op, op->queue) && covers_other_queues(token, op);
}

enum refusal access_check(const struct token *token, const struct request *request, const struct op *ops)
{
    if (!token) {
        bool harmless = request->need == NEED_NOTHING && !request->op_count && !request->action;
        return harmless ? REFUSAL_NONE : REFUSAL_NO_TOKEN;
    }
    if ((request->need == NEED_ADMIN || request->action) && !is_server_admin(token)) return REFUSAL_FORBIDDEN;
    if (request->need == NEED_ALL_QUEUES && token->patterns.size) return REFUSAL_FORBIDDEN;
    for (uint32_t i = 0; i < request->op_count; i++)
        if (!allows(token, &ops[i])) return REFUSAL_FORBIDDEN;
    return REFUSAL_NONE;
}

/* A listing's cursor reveals whether any queue has the requested prefix. With a prefix outside its patterns,
 * a client could discover other queues' names one letter at a time. So the store is given the prefix that all
 * the patterns share, and access_filter applies the client's own. */
void access_narrow(const struct token *token, struct op *op)
{
    op->asked_prefix = op->queue;
    struct slice shared = slice_of(token->patterns.data);
    for (struct slice rest = token->patterns; rest.size;) {
        struct slice pattern = slice_cut(&rest, '\0');
        struct slice fixed = slice_prefix(pattern, strcspn(pattern.data, "*?[\\"));
        if (slice_equal(slice_skip(pattern, fixed.size), SLICE("*")) && slice_starts_with(op->queue, fixed))
            return;
        while (!slice_starts_with(fixed, shared)) shared.size--;
    }
    op->queue = shared;
}

void access_filter(const struct token *token, struct op *op)
{
    if (op->kind != OP_LIST || op->status != OP_OK) return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < op->found; i++)
        if (slice_starts_with(op->queues[i].name, op->asked_prefix) &&
            token_covers(token, op->queues[i].name))
            op->queues[kept++] = op->queues[i];
    op->found = kept;
    op->totals = NULL;
}
