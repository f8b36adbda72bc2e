/* reserve.c: asking for the most urgent job of the watched tubes, and waiting for one. A wait ends early,
 * with DEADLINE_SOON, in the last second of any job that the connection holds. */
#include "protocol/beanstalk/command.h"

#define SAFETY_MARGIN_MS SECOND_MS

struct reserve {
    int64_t timeout;  /* Or OP_WAIT_FOREVER. */
    int64_t deadline; /* 0 until it begins to wait, which earlier requests may delay. */
};

static void fill_op(struct op *op, struct beanstalk_state *state, int64_t wait)
{
    op->kind = OP_OPEN;
    op->queue = state->watched[0]->name;
    op->fetch.others = state->watched_count > 1 ? state->watched_names + 1 : NULL;
    op->fetch.other_count = state->watched_count - 1;
    op->fetch.is_timed = op->fetch.most_urgent = true;
    op->fetch.wait = wait;
    set_counted(&state->is_waiting, wait > 0, &beanstalk_totals.waiting);
}

static int64_t until_margin(struct beanstalk_state *state, int64_t now)
{
    return held_forget_lapsed(&state->held, now) - now - SAFETY_MARGIN_MS;
}

static int64_t time_left_to_wait(struct beanstalk_state *state, struct reserve *reserve, int64_t now)
{
    if (!reserve->deadline) reserve->deadline = now + MIN(reserve->timeout, INT64_MAX / 2);
    return MAX(MIN(reserve->deadline - now, until_margin(state, now)), 0);
}

void beanstalk_write_reserved(struct client *client, struct tube *tube, const struct op *op,
                              struct buffer *out)
{
    const struct message *message = op->messages;
    struct held_job job = {.id = locator_of(message->receipt.first_id, tube->tag),
                           .tube = tube,
                           .first_id = message->receipt.first_id,
                           .time_to_run = op->number,
                           .deadline = clock_monotonic_ms() + op->number};
    if (!hold_job(client, job)) client_out_of_memory(client);
    beanstalk_write_job(out, SLICE("RESERVED"), job.id, message->body);
}

static NOINLINE void wait_or_give_up(struct client *client, struct request *request, struct buffer *out)
{
    struct beanstalk_state *state = state_of(client);
    int64_t now = clock_monotonic_ms();
    int64_t wait = time_left_to_wait(state, REQUEST_CONTEXT(request, struct reserve), now);
    if (wait == 0 || client_is_ending(client)) {
        buffer_add(out, until_margin(state, now) <= 0 ? SLICE("DEADLINE_SOON\r\n") : SLICE("TIMED_OUT\r\n"));
        return;
    }
    struct op *next = request_continue(client, request, 1);
    if (next) fill_op(next, state, wait);
}

static HOT void reply_reserve(struct client *client, struct request *request, const struct op *op,
                              struct buffer *out)
{
    struct beanstalk_state *state = state_of(client);
    set_counted(&state->is_waiting, false, &beanstalk_totals.waiting);
    if (op->status == OP_OK)
        beanstalk_write_reserved(client, state->watched[watched_find(state, op->queue)], op, out);
    else if (op->status == OP_EMPTY)
        wait_or_give_up(client, request, out);
    else
        beanstalk_write_failure(client, op, out);
}

static void add_reserve(struct client *client, int64_t timeout)
{
    struct request *request = request_add(client, reply_reserve, 1);
    if (!request) return;
    struct reserve *reserve = REQUEST_CONTEXT(request, struct reserve);
    reserve->timeout = timeout;
    set_counted(&state_of(client)->is_worker, true, &beanstalk_totals.workers);
    /* Earlier requests in the batch may change which jobs are held, and so how long it may wait. Behind any,
     * it first tries without waiting. */
    bool waits_at_once = timeout && client->request_count == 1;
    fill_op(request_ops(client, request), state_of(client),
            waits_at_once ? time_left_to_wait(state_of(client), reserve, clock_monotonic_ms()) : 0);
    if (timeout) client_barrier(client);
}

void beanstalk_reserve(struct client *client, struct arguments *arguments)
{
    (void)arguments;
    add_reserve(client, OP_WAIT_FOREVER);
}

void beanstalk_reserve_with_timeout(struct client *client, struct arguments *arguments)
{
    add_reserve(client, (int64_t)arguments->numbers[0] * SECOND_MS);
}
