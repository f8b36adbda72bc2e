/* jobs.c: the commands that name a job by its id. For a job that the connection holds that is one operation.
 * Any other is located first, and the command follows in a second round. */
#include "protocol/beanstalk/command.h"

enum action { DELETE, RELEASE, BURY, TOUCH, RESERVE, KICK };

static const struct {
    enum op_kind kind;
    struct slice success;
} actions[] = {
    [DELETE] = {OP_CLOSE_ONE, SLICE_INIT("DELETED\r\n")},
    [RELEASE] = {OP_ABORT_ONE, SLICE_INIT("RELEASED\r\n")},
    [BURY] = {OP_ABORT_ONE, SLICE_INIT("BURIED\r\n")},
    [TOUCH] = {OP_EXTEND_ONE, SLICE_INIT("TOUCHED\r\n")},
    [RESERVE] = {.kind = OP_OPEN_ONE},
    [KICK] = {OP_MAKE_READY, SLICE_INIT("KICKED\r\n")},
};

struct job_request {
    uint64_t id;
    uint32_t priority, delay;
    enum action action;
    struct slice tube; /* Once that is known, in client_alloc memory: an earlier reply may free the tube. */
};

static void fill_op(struct op *op, const struct job_request *job, int64_t first_id, int64_t time_to_run)
{
    op->kind = (uint8_t)actions[job->action].kind;
    op->queue = job->tube;
    op->one.first_id = first_id;
    op->one.ms = job->action == TOUCH ? time_to_run : job->delay * SECOND_MS;
    op->one.priority = priority_from_beanstalk(job->priority);
    op->one.is_final = job->action == BURY;
}

static NOINLINE void write_reserved(struct client *client, const struct op *op, struct buffer *out)
{
    struct tube *tube = tube_obtain(op->queue, TUBE_HELD);
    if (!tube) {
        client_out_of_memory(client);
        return;
    }
    set_counted(&state_of(client)->is_worker, true, &beanstalk_totals.workers);
    beanstalk_write_reserved(client, tube, op, out);
    tube_release(tube, TUBE_HELD);
}

static void note_success(struct beanstalk_state *state, const struct job_request *job, struct held_job *held)
{
    if (job->action == DELETE && held) held->tube->counts[TUBE_DELETES]++;
    if (job->action == DELETE && !held) tube_count(job->tube, TUBE_DELETES);
    if (held && job->action == TOUCH)
        held_set_deadline(&state->held, held, clock_monotonic_ms() + held->time_to_run);
    else if (held)
        held_remove(&state->held, held);
}

static void reply_action(struct client *client, struct request *request, const struct op *op,
                         struct buffer *out)
{
    const struct job_request *job = REQUEST_CONTEXT(request, struct job_request);
    struct beanstalk_state *state = state_of(client);
    struct held_job *held = held_find(&state->held, job->id);
    if (op->status != OP_OK) {
        if (held && (op->status == OP_NO_MESSAGE || op->status == OP_NO_LEASE))
            held_remove(&state->held, held);
        beanstalk_write_failure(client, op, out);
    } else if (job->action == RESERVE) {
        write_reserved(client, op, out);
    } else {
        note_success(state, job, held);
        buffer_add(out, actions[job->action].success);
    }
}

/* Whether OP_LOCATE has found a job. If not, it has answered. */
static bool check_located(struct client *client, const struct op *op, struct buffer *out)
{
    if (op->status != OP_OK)
        beanstalk_write_failure(client, op, out);
    else if (!tube_name_valid(op->messages->source))
        buffer_add(out, SLICE("NOT_FOUND\r\n"));
    else
        return true;
    return false;
}

static void reply_located(struct client *client, struct request *request, const struct op *op,
                          struct buffer *out)
{
    if (!check_located(client, op, out)) return;
    struct job_request *job = REQUEST_CONTEXT(request, struct job_request);
    job->tube = client_copy(client, op->messages->source);
    struct op *next = job->tube.data ? request_continue(client, request, 1) : NULL;
    if (!next) return;
    /* A request earlier in the batch may have reserved it. */
    const struct held_job *held = held_find(&state_of(client)->held, job->id);
    fill_op(next, job, op->messages->receipt.first_id, held ? held->time_to_run : 0);
    request->reply = reply_action;
}

static void add_action(struct client *client, const struct arguments *arguments, enum action action)
{
    struct job_request job = {.id = arguments->numbers[0],
                              .priority = (uint32_t)arguments->numbers[1],
                              .delay = (uint32_t)arguments->numbers[2],
                              .action = action};
    const struct held_job *held = held_find(&state_of(client)->held, job.id);
    if (held && !(job.tube = client_copy(client, held->tube->name)).data) return;
    struct request *request = request_add(client, held ? reply_action : reply_located, 1);
    if (!request) return;
    *REQUEST_CONTEXT(request, struct job_request) = job;
    struct op *op = request_ops(client, request);
    if (held) {
        fill_op(op, &job, held->first_id, held->time_to_run);
        return;
    }
    op->kind = OP_LOCATE;
    op->one.locator = job.id;
    op->one.without_payload = true;
    client_barrier(client);
}

void beanstalk_delete(struct client *client, struct arguments *arguments)
{
    add_action(client, arguments, DELETE);
}

void beanstalk_release(struct client *client, struct arguments *arguments)
{
    add_action(client, arguments, RELEASE);
}

void beanstalk_bury(struct client *client, struct arguments *arguments)
{
    add_action(client, arguments, BURY);
}

void beanstalk_touch(struct client *client, struct arguments *arguments)
{
    add_action(client, arguments, TOUCH);
}

void beanstalk_reserve_job(struct client *client, struct arguments *arguments)
{
    add_action(client, arguments, RESERVE);
}

void beanstalk_kick_job(struct client *client, struct arguments *arguments)
{
    add_action(client, arguments, KICK);
}

static void add_lookup(struct client *client, uint64_t id, reply_fn *reply)
{
    const struct held_job *held = held_find(&state_of(client)->held, id);
    struct slice tube = held ? client_copy(client, held->tube->name) : SLICE("");
    struct request *request = tube.data ? request_add(client, reply, 1) : NULL;
    if (request)
        *request_ops(client, request) = (struct op){.kind = OP_LOCATE, .queue = tube, .one.locator = id};
}

static void reply_peek(struct client *client, struct request *request, const struct op *op,
                       struct buffer *out)
{
    (void)request;
    if (check_located(client, op, out))
        beanstalk_write_job(out, SLICE("FOUND"), op->one.locator, op->messages->body);
}

void beanstalk_peek(struct client *client, struct arguments *arguments)
{
    add_lookup(client, arguments->numbers[0], reply_peek);
}

static void reply_stats_job(struct client *client, struct request *request, const struct op *op,
                            struct buffer *out)
{
    (void)request;
    if (check_located(client, op, out)) beanstalk_write_job_stats(op, out);
}

void beanstalk_stats_job(struct client *client, struct arguments *arguments)
{
    add_lookup(client, arguments->numbers[0], reply_stats_job);
}
