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
    [OP_GET_MESSAGE] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_SEARCH] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_RANGE] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_REMOVE] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_TRIM] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_FIND_EQUAL] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_REMOVE_EQUAL] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_REDRIVE] = RIGHT_ADMIN,
    [OP_START_REDRIVE] = RIGHT_ADMIN,
    [OP_CANCEL_REDRIVE] = RIGHT_ADMIN,
    [OP_LIST_REDRIVES] = RIGHTS_ALL,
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
    [OP_LOCATE] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_OPEN_ONE] = RIGHT_CONSUME,
    [OP_CLOSE_ONE] = RIGHT_CONSUME,
    [OP_ABORT_ONE] = RIGHT_CONSUME,
    [OP_EXTEND_ONE] = RIGHT_CONSUME,
    [OP_MAKE_READY] = RIGHT_ADMIN,
    [OP_PEEK_DELAYED] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_PEEK_DEAD] = RIGHT_CONSUME | RIGHT_ADMIN,
    [OP_PAUSE] = RIGHT_ADMIN,
    [OP_COUNT] = RIGHTS_ALL,
    [OP_STATS] = RIGHTS_ALL,
    [OP_LIST] = RIGHTS_ALL,
    [OP_CONFIGURE] = RIGHTS_ALL, /* Reading only: `allows` checks for changes. */
    [OP_MODE] = RIGHTS_ALL,      /* Likewise. */
};

/* A request as it is checked. The last two fields say what was looked at last, and so explain a refusal. */
struct check {
    const struct token *token;
    unsigned rights;
    struct slice queue; /* Its `data` is NULL for the whole server. */
};

static bool covers_name(struct check *check, struct slice queue)
{
    check->queue = queue;
    return token_covers(check->token, queue);
}

/* Whether the token may use this queue. Naming `a+b` can subscribe it to `a`, whose messages it then
 * receives, so the token must cover `a` too. */
static bool covers(struct check *check, const struct op *op, struct slice queue)
{
    if (!covers_name(check, queue)) return false;
    for (size_t i = 1; (op->flags & OP_SUBSCRIBE) && i < queue.size; i++)
        if (queue.data[i] == '+' && !covers_name(check, slice_prefix(queue, i))) return false;
    return true;
}

/* A setting that names other queues moves messages to or from them, so the token must cover those too. */
static bool covers_setting(struct check *check, const struct setting_pair *pair)
{
    struct error ignored;
    const struct setting *setting = setting_find(pair->name, &ignored);
    if (!setting || !pair->value.size) return true;
    if (setting->type == SETTING_QUEUE) return covers_name(check, pair->value);
    for (struct slice rest = pair->value; setting->type == SETTING_QUEUES && rest.size;)
        if (!covers_name(check, slice_trim(slice_cut(&rest, ',')))) return false;
    return true;
}

/* The one queue that a redrive writes to. Empty if each message goes back to its own. */
static struct slice redrive_destination(const struct op *op)
{
    return op->redrive.target.size ? op->redrive.target : redrive_options_of(op)->source;
}

static bool covers_other_queues(struct check *check, const struct op *op)
{
    if (op->kind == OP_CONFIGURE) {
        for (uint32_t i = 0; i < op->count; i++)
            if (!covers_setting(check, &op->pairs[i])) return false;
    }
    for (uint32_t i = 0; op->kind == OP_PUT && i < op->count; i++) {
        /* A redrive would send the message to its `source` queue. */
        const struct draft_options *options = op->put.drafts[i].options;
        if (options && options->source.size && !covers_name(check, options->source)) return false;
    }
    if (op->kind == OP_SET_SCHEDULE) {
        struct slice source = schedule_spec_of(op->schedule.definition).options.source;
        if (source.size && !covers_name(check, source)) return false;
    }
    if (op_is_delivery(op)) {
        for (uint32_t i = 0; i < op->fetch.other_count; i++)
            if (!covers(check, op, op->fetch.others[i])) return false;
    }
    if (op_is_redrive(op) && redrive_destination(op).size) return covers(check, op, redrive_destination(op));
    return op->kind != OP_MOVE || covers(check, op, op->fetch.target);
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

static bool allows_on_server(struct check *check, unsigned rights)
{
    check->rights = rights;
    check->queue = (struct slice){0};
    return (check->token->rights & rights) && !check->token->patterns.size;
}

/* To name a message's dead-letter queue is as good as a put there. */
static bool allows_dead_letter_queue(struct check *check, const struct op *op)
{
    if (op->kind != OP_RELEASE || !op->lease.failure || !op->lease.failure->dead_letter_queue.size)
        return true;
    check->rights = RIGHT_PRODUCE;
    check->queue = op->lease.failure->dead_letter_queue;
    return check->token->rights & RIGHT_PRODUCE && covers_name(check, check->queue);
}

static bool allows(struct check *check, const struct op *op)
{
    if (!allows_dead_letter_queue(check, op)) return false;
    unsigned rights = op->kind < COUNT_OF(rights_for) ? rights_for[op->kind] : 0;
    if (op->kind == OP_CONFIGURE && op->count && !only_creates(op)) rights = RIGHT_ADMIN;
    if (op->kind == OP_MODE) return op->mode == MODE_UNCHANGED || allows_on_server(check, RIGHT_ADMIN);
    if (op->flags & OP_ALL_QUEUES || (op->kind == OP_LOCATE && !op->queue.size))
        return allows_on_server(check, rights);
    check->rights = rights;
    check->queue = op->queue;
    if (!(check->token->rights & rights)) return false;
    if (!check->token->patterns.size) return true;
    /* A listing's cursor would tell whether other queues use that dead-letter queue. */
    if (op->kind == OP_LIST) return !op->sources_of.size || covers(check, op, op->sources_of);
    return covers(check, op, op->queue) && covers_other_queues(check, op);
}

static bool allows_request(struct check *check, const struct request *request, const struct op *ops)
{
    bool acts_on_server = request->action && request->action != ACTION_UNBLOCK;
    if ((request->need == NEED_ADMIN || acts_on_server) && !allows_on_server(check, RIGHT_ADMIN))
        return false;
    if (request->need == NEED_ALL_QUEUES && !allows_on_server(check, RIGHTS_ALL)) return false;
    for (uint32_t i = 0; i < request->op_count; i++)
        if (!allows(check, &ops[i])) return false;
    return true;
}

COLD static void explain(const struct check *check, struct error *cause)
{
    static const char *const lacks[RIGHTS_ALL + 1] = {
        [RIGHT_PRODUCE] = "lacks the right 'produce'",
        [RIGHT_CONSUME] = "lacks the right 'consume'",
        [RIGHT_ADMIN] = "lacks the right 'admin'",
        [RIGHT_CONSUME | RIGHT_ADMIN] = "lacks the right 'consume' or 'admin'",
        [RIGHT_PRODUCE | RIGHT_ADMIN] = "lacks the right 'produce' or 'admin'",
        [RIGHT_PRODUCE | RIGHT_CONSUME] = "lacks the right 'produce' or 'consume'",
    };
    const char *lack = lacks[check->rights] ? lacks[check->rights] : "has no right";
    const char *reason = check->token->rights & check->rights ? ", which its patterns do not cover" : "";
    struct slice name = slice_prefix(check->token->name, QUEUE_NAME_MAX);
    if (queue_name_valid(check->queue))
        error_set(cause, "token '%.*s' %s on queue '%.*s'%s", SLICE_ARGS(name), lack,
                  SLICE_ARGS(check->queue), reason);
    else
        error_set(cause, "token '%.*s' %s on %s%s", SLICE_ARGS(name), lack,
                  check->queue.data ? "a queue with an invalid name" : "the whole server", reason);
}

enum refusal access_check(const struct token *token, const struct request *request, const struct op *ops,
                          struct error *cause)
{
    if (!token) {
        bool harmless = request->need == NEED_NOTHING && !request->op_count && !request->action;
        return harmless ? REFUSAL_NONE : REFUSAL_NO_TOKEN;
    }
    struct check check = {.token = token};
    if (allows_request(&check, request, ops)) return REFUSAL_NONE;
    explain(&check, cause);
    return REFUSAL_FORBIDDEN;
}

bool access_may_unblock(const struct token *token, const struct token *waiter)
{
    if (!token || !waiter) return false;
    return slice_equal(token->name, waiter->name) || (token->rights & RIGHT_ADMIN && !token->patterns.size);
}

void access_limit_redrive(const struct token *token, struct op *op)
{
    if (!redrive_destination(op).size) op->redrive.scope = token->patterns;
}

void access_explain_redrive(const struct token *token, const struct op *op, struct error *cause)
{
    error_set(cause, "token '%.*s' lacks the right 'admin' outside its patterns: %s",
              SLICE_ARGS(slice_prefix(token->name, QUEUE_NAME_MAX)), op_cause(op));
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
