#include "connection/pipeline.h"

#include <assert.h>

#include "connection/access.h"
#include "connection/requests.h"

enum {
    OVER_BUDGET_BATCH = 64, /* Requests in a batch when buffer memory is short. */
    PAUSE_OUTPUT = 1 << 20,
};

void pipeline_init(struct pipeline *pipeline, struct frontend_worker *worker, unsigned port, void *state)
{
    struct frontend *frontend = worker->frontend;
    *pipeline = (struct pipeline){
        .client = {.state = state, .service = &frontend->service, .tls = frontend->ports[port].tls},
        .worker = worker,
        .port = (uint8_t)port,
        .fd = -1,
    };
}

/* Brings the budget up to date with an arena, of which `*counted` units of POOL_UNCOUNTED bytes are counted
 * already. Returns the change in bytes. */
static inline int64_t count_arena(struct pipeline *pipeline, const struct arena *arena, uint16_t *counted)
{
    size_t before = *counted, after = MIN(arena->used / POOL_UNCOUNTED, UINT16_MAX);
    if (after == before) return 0;
    budget_note(&pipeline->worker->pool.unreported, before * POOL_UNCOUNTED, after * POOL_UNCOUNTED);
    *counted = (uint16_t)after;
    return ((int64_t)after - (int64_t)before) * POOL_UNCOUNTED;
}

/* Counts client_alloc memory against buffer_memory. It can be many times the size of the input, as when a
 * request puts many short lines. */
static void count_scratch(struct pipeline *pipeline)
{
    int64_t more = count_arena(pipeline, &pipeline->client.scratch, &pipeline->scratch_counted);
    if (more) pipeline->worker->frontend->scratch += more;
}

void pipeline_count_results(struct pipeline *pipeline)
{
    count_arena(pipeline, &pipeline->client.batch.arena, &pipeline->results_counted);
}

/* A batch that may wait makes its own arena. Pooling those too would fill the pool with blocks that no batch
 * takes out. */
static inline void free_results(struct pipeline *pipeline)
{
    struct arena *arena = &pipeline->client.batch.arena;
    if (arena->blocks && pipeline->owns_results)
        arena_free(arena);
    else if (arena->blocks)
        pool_put_arena(&pipeline->worker->pool, arena);
    if (pipeline->results_counted) pipeline_count_results(pipeline);
}

bool client_may_allocate_much(const struct client *client)
{
    const struct frontend *frontend = frontend_of(client->service);
    return frontend->scratch < frontend->budget.limit;
}

struct slice client_keep(struct client *client, struct buffer *bytes)
{
    if (bytes->failed) client_out_of_memory(client);
    struct slice copy = client_copy(client, buffer_slice(bytes));
    buffer_free(bytes);
    return copy;
}

void *client_alloc_detached(struct client *client, size_t size)
{
    if (client->request_count == 1) client->frees_input_early = arena_add_block(&client->scratch, size);
    return client_alloc(client, size);
}

static void free_input_early(struct pipeline *pipeline)
{
    struct client *client = &pipeline->client;
    client->frees_input_early = false;
    if (client->request_count != 1 || pipeline_unparsed(pipeline) || pipeline->trace_id) return;
    arena_free_older(&client->scratch);
    pipeline_drop_input(pipeline);
}

void pipeline_clear(struct pipeline *pipeline)
{
    struct client *client = &pipeline->client;
    requests_free(client);
    free_results(pipeline);
    if (client->scratch.blocks) arena_free(&client->scratch);
    client->scratch = (struct arena){0};
    count_scratch(pipeline);
    client->barrier = client->closing;
    pipeline->answered = pipeline->answered_ops = 0;
    pipeline->trace_id = NULL;
    pipeline->continued = false;
    if (!pipeline_unparsed(pipeline)) pipeline_drop_input(pipeline);
}

void pipeline_open(struct pipeline *pipeline)
{
    if (pipeline_protocol(pipeline)->open) pipeline_protocol(pipeline)->open(&pipeline->client);
}

void pipeline_close(struct pipeline *pipeline)
{
    if (pipeline_protocol(pipeline)->close) pipeline_protocol(pipeline)->close(&pipeline->client);
    pipeline_clear(pipeline);
    pipeline_drop_input(pipeline);
}

/* Parsing. */

/* Closes a connection that begins with HTTP or a TLS handshake, except on the HTTP port. A web page can make
 * a browser send either to any port, with commands hidden inside. Input that is too short to tell holds no
 * whole line, so none of it is consumed before it is checked again. */
static void reject_foreign_protocol(struct pipeline *pipeline)
{
    static const char *const starts[] = {"GET /", "POST /", "HEAD /", "OPTIONS /", "PUT /", "\x16\x03"};
    struct slice input = {pipeline->input, pipeline->end};
    pipeline->protocol_checked = true;
    if (pipeline_protocol(pipeline)->is_http) return;
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (slice_starts_with(input, slice_of(starts[i]))) {
            client_log(&pipeline->client, "closed, as this port takes neither HTTP nor unexpected TLS");
            client_close(&pipeline->client);
        } else if (slice_starts_with(slice_of(starts[i]), input)) {
            pipeline->protocol_checked = false;
        }
    }
}

/* After a reload, a client keeps its login only if the secret is still there, with the rights that it has
 * now. */
static void renew_token(struct pipeline *pipeline, const struct tokens *tokens)
{
    if (pipeline->token && pipeline->token->set != tokens)
        pipeline->token = tokens_find(tokens, pipeline->token->secret);
}

static reply_fn reply_refusal;

/* Replaces the request's reply with a refusal. The caller removes its operations from the batch. */
static void refuse_request(struct request *request, enum refusal why)
{
    request->reply = reply_refusal;
    request->refusal = (uint8_t)why;
    request->refusal_cause = refusal_cause(why);
    request->action = ACTION_NONE;
    request->op_count = 0;
}

/* The general cause stays if there is no memory for this one. */
COLD static void explain_refusal(struct client *client, struct request *request, const struct error *cause)
{
    const char *copy =
        arena_copy(&client->scratch, (struct slice){cause->text, strlen(cause->text) + 1}).data;
    if (copy) request->refusal_cause = copy;
    client->frees_input_early = false; /* The copy may have added a block of its own. */
}

/* Checks the newest request against the token now in force. */
static void check_access(struct pipeline *pipeline)
{
    struct client *client = &pipeline->client;
    struct request *request = client_newest(client);
    struct op *ops = request_ops(client, request);
    struct error cause;
    enum refusal why = access_check(pipeline->token, request, ops, &cause);
    request->token = pipeline->token;
    if (why) {
        request_drop_ops(client);
        refuse_request(request, why);
        if (why == REFUSAL_FORBIDDEN) explain_refusal(client, request, &cause);
    }
    for (uint32_t i = 0; i < request->op_count; i++) {
        if (op_is_redrive(&ops[i])) access_limit_redrive(pipeline->token, &ops[i]);
        if (ops[i].kind != OP_LIST) continue;
        /* A listing is filtered by the token in force when it is answered, so no later login may be parsed
         * before then. */
        client_barrier(client);
        if (!client_sees_all_queues(client)) access_narrow(pipeline->token, &ops[i]);
    }
}

void client_close_for_memory(struct client *client)
{
    client_log(client, "closed for lack of memory");
    client_close(client);
    client->out_of_memory = false;
    client->frees_input_early = false; /* The dropped request may have added a block of its own. */
}

static void drop_discarded(struct pipeline *pipeline)
{
    uint32_t dropped = (uint32_t)MIN(pipeline->client.discard, pipeline_unparsed(pipeline));
    pipeline->start += dropped;
    pipeline->client.discard -= dropped;
}

static void parse_requests(struct pipeline *pipeline, uint32_t most, bool checks_access)
{
    struct client *client = &pipeline->client;
    size_t (*parse)(struct client *, char *, size_t) = pipeline_protocol(pipeline)->parse;
    for (uint32_t count; !client->barrier && (count = client->request_count) < most;) {
        size_t held = pipeline_unparsed(pipeline);
        if (!held) return;
        size_t used = parse(client, pipeline->input + pipeline->start, held);
        assert(used <= held);
        pipeline->start += (uint32_t)used;
        if (client->out_of_memory) {
            for (; client->request_count > count; client->request_count--) request_drop_ops(client);
            client_close_for_memory(client);
        }
        if (checks_access && client->request_count > count) check_access(pipeline);
        if (client->discard)
            drop_discarded(pipeline);
        else if (!used)
            return;
    }
}

void pipeline_parse(struct pipeline *pipeline)
{
    struct client *client = &pipeline->client;
    const struct frontend *frontend = pipeline->worker->frontend;
    const struct tokens *tokens = pipeline_tokens(pipeline);
    if (!pipeline_unparsed(pipeline)) return;
    if (!pipeline->protocol_checked) reject_foreign_protocol(pipeline);
    renew_token(pipeline, tokens);
    if (client->discard) drop_discarded(pipeline);
    if (pipeline_unparsed(pipeline) >= client->bytes_needed) {
        int64_t most = frontend->limits.pipeline;
        client->bytes_needed = 0;
        client->scratch = pipeline_pad_input(pipeline);
        parse_requests(pipeline,
                       (uint32_t)(budget_is_full(&frontend->budget) ? MIN(OVER_BUDGET_BATCH, most) : most),
                       tokens);
    }
    if (client->frees_input_early) free_input_early(pipeline);
    if (pipeline_is_busy(pipeline))
        count_scratch(pipeline);
    else
        pipeline_clear(pipeline);
}

/* Answering. */

const char *refusal_cause(enum refusal why)
{
    static const char *const causes[] = {
        [REFUSAL_NO_TOKEN] = "a valid token is required",
        [REFUSAL_FORBIDDEN] = "this token lacks the right for that, or may not use that queue",
        [REFUSAL_OVERLOADED] = "the server is overloaded; try again shortly",
        [REFUSAL_TOO_LARGE] = "the request is larger than max_request_size, or too large before logging in",
        [REFUSAL_TOO_SLOW] = "the request took too long to arrive",
    };
    return causes[why];
}

static void write_refusal(struct pipeline *pipeline, struct request *request, enum refusal why,
                          const char *cause, struct buffer *out)
{
    counter_add(&pipeline_stats(pipeline)->refused[why], 1);
    client_log(&pipeline->client, "refused: %s", cause);
    pipeline_protocol(pipeline)->refuse(&pipeline->client, request, why, cause, out);
}

static void reply_refusal(struct client *client, struct request *request, const struct op *ops,
                          struct buffer *out)
{
    (void)ops;
    write_refusal(pipeline_of(client), request, request->refusal, request->refusal_cause, out);
}

void pipeline_refuse(struct pipeline *pipeline, enum refusal why, const char *cause, struct buffer *out)
{
    write_refusal(pipeline, NULL, why, cause, out);
    client_close(&pipeline->client);
}

static bool has_kind(const struct op *ops, size_t count, enum op_kind kind)
{
    for (size_t i = 0; i < count; i++)
        if (ops[i].kind == kind) return true;
    return false;
}

bool pipeline_will_take(const struct pipeline *pipeline)
{
    const struct batch *batch = &pipeline->client.batch;
    return has_kind(batch->ops + batch->done, batch->count - batch->done, OP_TAKE);
}

bool pipeline_shed_puts(struct pipeline *pipeline)
{
    struct client *client = &pipeline->client;
    uint32_t from = pipeline->answered_ops, to = from;
    for (uint32_t i = pipeline->answered; i < client->request_count; i++) {
        struct request *request = &client->requests[i];
        uint32_t count = request->op_count;
        if (from >= client->batch.done && has_kind(client->batch.ops + from, count, OP_PUT))
            refuse_request(request, REFUSAL_OVERLOADED);
        if (from != to)
            memmove(client->batch.ops + to, client->batch.ops + from,
                    request->op_count * sizeof *client->batch.ops);
        from += count;
        to += request->op_count;
    }
    client->batch.count = to;
    return to < from;
}

void pipeline_cut_short(struct pipeline *pipeline)
{
    struct client *client = &pipeline->client;
    uint32_t kept = pipeline->answered, ops = pipeline->answered_ops;
    while (kept < client->request_count && (ops += client->requests[kept].op_count) <= client->batch.done)
        kept++;
    client->request_count = kept;
    client_close(client);
}

/* Starts the next round of a request that called request_continue. It is the newest request, and the only one
 * still unanswered. */
static void begin_round(struct pipeline *pipeline, const struct continuation *next)
{
    struct client *client = &pipeline->client;
    const struct tokens *tokens = pipeline_tokens(pipeline);
    pipeline->answered = client->request_count - 1;
    pipeline->answered_ops = 0;
    requests_continue(client, next);
    free_results(pipeline);
    pipeline->continued = true;
    if (!tokens) return;
    renew_token(pipeline, tokens);
    check_access(pipeline);
}

/* Ends a step that leaves requests unanswered. If every result so far has been written out, they are freed
 * now: the next step may be long in coming, and the reply would be held twice until then. */
static enum step leave_unfinished(struct pipeline *pipeline, enum step step)
{
    if (pipeline->answered_ops == pipeline->client.batch.done) free_results(pipeline);
    return step;
}

/* How much output to write before sending some. Results can be freed only all together, so very large ones
 * are written in one go, rather than kept beside their own copy while the client reads that. */
static size_t output_per_step(const struct pipeline *pipeline)
{
    size_t results = pipeline->client.batch.arena.used;
    if (results > RESULTS_PER_ROUND + PAUSE_OUTPUT) return 2 * results;
    return budget_is_full(&pipeline->worker->frontend->budget) ? results + POOL_UNCOUNTED : PAUSE_OUTPUT;
}

/* Hides other tokens' queues in listings. A listing ends its batch, so only the newest request can hold
 * one. */
static void filter_listings(struct pipeline *pipeline)
{
    struct client *client = &pipeline->client;
    for (uint32_t i = client->batch.count - client_newest(client)->op_count; i < client->batch.done; i++)
        access_filter(pipeline->token, &client->batch.ops[i]);
}

static enum step write_replies(struct pipeline *pipeline, struct buffer *out)
{
    struct client *client = &pipeline->client;
    const size_t most_output = out->size + output_per_step(pipeline);
    const struct op *ops = client->batch.ops + pipeline->answered_ops,
                    *done = client->batch.ops + client->batch.done;
    struct request *request = client->requests + pipeline->answered;
    const struct request *end = client->requests + client->request_count;
    enum step step = end[-1].action ? STEP_ACTION : STEP_DONE; /* An action ends its batch. */
    for (end -= step == STEP_ACTION; request < end; request++) {
        const struct op *next = ops + request->op_count;
        size_t whole = out->size;
        if (next > done || whole > most_output) {
            step = next > done ? STEP_STORE : STEP_PAUSE;
            break;
        }
        request->reply(client, request, ops, out);
        if (client->out_of_memory || out->failed) {
            out->size = whole; /* Drop the partial reply, which a client could mistake for a whole one. */
            out->failed = false;
            client_out_of_memory(client);
            break;
        }
        ops = next;
    }
    pipeline->answered = (uint32_t)(request - client->requests);
    pipeline->answered_ops = (uint32_t)(ops - client->batch.ops);
    return step;
}

enum step pipeline_answer(struct pipeline *pipeline, struct buffer *out)
{
    struct client *client = &pipeline->client;
    pipeline->continued = false;
    if (pipeline->answered == client->request_count) return STEP_DONE;
    uint32_t before = pipeline->answered;
    if (pipeline->answered_ops + client->requests[before].op_count > client->batch.done)
        return leave_unfinished(pipeline, STEP_STORE);
    if (pipeline->token && pipeline->token->patterns.size) filter_listings(pipeline);

    struct continuation next = {0};
    pipeline->worker->next = &next;
    enum step step = write_replies(pipeline, out);
    pipeline->worker->next = NULL;
    if (next.block) begin_round(pipeline, &next);
    counter_add(&pipeline_stats(pipeline)->requests, pipeline->answered - before);
    if (client->out_of_memory) {
        client_close_for_memory(client);
        return STEP_DONE;
    }
    if (next.block) return STEP_PAUSE;
    return step == STEP_DONE ? step : leave_unfinished(pipeline, step);
}

bool pipeline_end_session(struct pipeline *pipeline)
{
    pipeline_clear(pipeline);
    if (!client_make_room(&pipeline->client, 0, 1)) return false;
    pipeline->client.batch.ops[0] = (struct op){.kind = OP_END_SESSION};
    pipeline->client.batch.count = 1;
    return true;
}
