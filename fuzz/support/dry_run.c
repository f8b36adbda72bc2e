#include "support/dry_run.h"

#include <stdlib.h>

#include "connection/pipeline.h"

enum { MOST_DELIVERIES = 1000, PIPELINE = 64 };

/* Enough for SQS to show each of its policies. */
static struct setting_pair settings[] = {
    {SLICE_INIT("max_deliveries"), SLICE_INIT("3"), true},
    {SLICE_INIT("dead_letter_queue"), SLICE_INIT("dead"), true},
    {SLICE_INIT("accept_dead_letters"), SLICE_INIT("true"), true},
    {SLICE_INIT("dead_letter_sources"), SLICE_INIT("a,b"), true},
    {SLICE_INIT("label.aws:kms-key"), SLICE_INIT("key"), true},
    {SLICE_INIT("label.team"), SLICE_INIT("a"), true},
};

/* An operation on the queue `failN` ends in the status with that number, so that errors are written too. */
static bool refuse_if_asked(struct op *op)
{
    int64_t status;
    bool is_asked = slice_starts_with(op->queue, SLICE("fail")) &&
                    slice_to_int(slice_skip(op->queue, strlen("fail")), &status) && status > OP_OK &&
                    status <= OP_UNSUPPORTED && status != OP_EMPTY;
    if (is_asked) op_refuse(op, (enum op_status)status, NULL);
    return is_asked;
}

static void pretend(struct op *op, int *deliveries_left)
{
    static struct message message = {.receipt = {1, 1, 1, 1},
                                     .body = {"body", 4},
                                     .failures = SLICE_INIT("\2\3why"),
                                     .state = MESSAGE_READY};
    static struct queue_stats stats = {.name = {"queue", 5}, .ready = 1};
    static struct store_totals totals = {.queues = 1};
    static struct group_stats group = {.name = {"group", 5}, .ready = 1};
    static struct redrive_info redrive = {.id = 1, .rate = 1, .refusal = OP_FULL, .target = {"queue", 5}};
    if (refuse_if_asked(op)) return;
    bool delivers = op_is_delivery(op);
    op->number = op->kind == OP_LIST ? 0 : 1;
    if (delivers || op->kind == OP_BROWSE || op->kind == OP_RANGE) {
        op->found = --*deliveries_left >= 0;
        op->messages = op->found ? &message : NULL;
        if (delivers && !op->found) op->status = OP_EMPTY;
    } else if (op->kind == OP_GET_MESSAGE || op->kind == OP_SEARCH) {
        op->found = 1;
        op->messages = &message;
        op->position = --*deliveries_left >= 0;
    } else if (op_has_one(op)) {
        static struct message located = {
            .receipt = {1, 1, 1, 1}, .source = {"queue", 5}, .state = MESSAGE_DEAD};
        op->found = 1;
        op->messages = &located;
    } else if (op->kind == OP_STATS || op->kind == OP_LIST) {
        op->found = 1;
        op->queues = &stats;
        op->totals = &totals;
    } else if (op->kind == OP_SET_GROUP || op->kind == OP_LIST_GROUPS) {
        op->found = 1;
        op->groups = &group;
    } else if (op_is_on_redrive_tasks(op)) {
        op->found = 1;
        op->redrives = &redrive;
    } else if (op->kind == OP_FIND_EQUAL) {
        static int64_t indexes[] = {0, 2};
        op->found = COUNT_OF(indexes);
        op->indexes = indexes;
    } else if (op->kind == OP_CONFIGURE) {
        op->found = COUNT_OF(settings);
        op->settings = settings;
    } else if (op_is_on_schedules(op)) {
        static struct schedule_info schedule = {
            .name = SLICE_INIT("schedule"), .last_at = 1, .refusal = OP_FULL};
        schedule.definition = op->kind == OP_SET_SCHEDULE ? op->schedule.definition : SLICE("");
        op->found = 1;
        op->schedules = &schedule;
    }
}

static void answer_all(struct pipeline *pipeline, dry_run_fn *run, int *deliveries_left, struct buffer *out)
{
    struct batch *batch = &pipeline->client.batch;
    for (enum step step; (step = pipeline_answer(pipeline, out)) != STEP_DONE;) {
        if (step == STEP_ACTION) pipeline->client.requests[pipeline->answered].action = ACTION_NONE;
        for (; step == STEP_STORE && batch->done < batch->count; batch->done++) {
            if (run)
                run(&batch->ops[batch->done], &batch->arena);
            else
                pretend(&batch->ops[batch->done], deliveries_left);
        }
        if (*deliveries_left < 0) batch->impatient = true;
    }
    pipeline_clear(pipeline);
}

static bool feed(struct pipeline *pipeline, struct slice input, size_t piece_size, dry_run_fn *run,
                 struct buffer *out)
{
    int deliveries_left = MOST_DELIVERIES;
    while (input.size && !pipeline->client.closing) {
        struct slice piece = piece_size ? slice_prefix(input, piece_size) : input;
        input = slice_skip(input, piece.size);
        if (!pipeline_add_input(pipeline, piece)) return false;
        for (pipeline_parse(pipeline); pipeline_is_busy(pipeline); pipeline_parse(pipeline))
            answer_all(pipeline, run, &deliveries_left, out);
    }
    return !pipeline->client.closing;
}

/* Takes over the tokens, which may be NULL. */
static bool serve(const struct protocol *protocol, struct tokens *tokens, struct slice input,
                  size_t piece_size, dry_run_fn *run, struct buffer *out)
{
    struct store store = {.ready = true, .largest_body = DRY_RUN_LARGEST_BODY};
    struct frontend frontend;
    void *state = calloc(1, protocol->state_size + 1);
    frontend_init(&frontend);
    frontend_set_tokens(&frontend, tokens);
    bool open = frontend_add_workers(&frontend, 1) == SAKER_OK && state;
    if (open) {
        frontend.service.store = &store;
        frontend.service.loopback_only = true;
        frontend.service.disk_is_encrypted = true;
        frontend.limits.pipeline = PIPELINE;
        frontend.budget.limit = INT64_MAX;
        frontend.ports[0].protocol = protocol;
        struct pipeline pipeline;
        pipeline_init(&pipeline, frontend.workers, 0, state);
        pipeline_open(&pipeline);
        open = feed(&pipeline, input, piece_size, run, out);
        pipeline_close(&pipeline);
    }
    frontend_free(&frontend);
    free(state);
    return open;
}

bool dry_run(const struct protocol *protocol, struct slice input, size_t piece_size, dry_run_fn *run,
             struct buffer *out)
{
    return serve(protocol, NULL, input, piece_size, run, out);
}

bool dry_run_with_token(const struct protocol *protocol, struct slice secret, struct slice input,
                        dry_run_fn *run, struct buffer *out)
{
    struct error error;
    struct tokens *tokens = tokens_create();
    if (tokens && tokens_add_secret(tokens, secret, &error))
        return serve(protocol, tokens, input, 0, run, out);
    tokens_free(tokens);
    return false;
}
