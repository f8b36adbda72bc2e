/* tube_commands.c: choosing tubes, and the commands on a tube as a whole. Choosing needs no store. It ends
 * the batch, whose operations point to the names of the tubes that were chosen before. */
#include "protocol/beanstalk/command.h"

static void add_choice(struct client *client, reply_fn *reply, struct slice tube)
{
    struct request *request = request_add(client, reply, 0);
    if (request) *REQUEST_CONTEXT(request, struct slice) = tube;
    client_barrier(client);
}

static void reply_used(struct client *client, struct request *request, const struct op *ops,
                       struct buffer *out)
{
    (void)request, (void)ops;
    buffer_printf(out, "USING %.*s\r\n", SLICE_ARGS(state_of(client)->used->name));
}

void beanstalk_list_tube_used(struct client *client, struct arguments *arguments)
{
    (void)arguments;
    request_add(client, reply_used, 0);
}

static void reply_use(struct client *client, struct request *request, const struct op *ops,
                      struct buffer *out)
{
    struct beanstalk_state *state = state_of(client);
    struct tube *tube = tube_obtain(*REQUEST_CONTEXT(request, struct slice), TUBE_USED);
    if (!tube) {
        client_out_of_memory(client); /* Or the puts behind it would go to the wrong tube. */
        return;
    }
    tube_release(state->used, TUBE_USED);
    state->used = tube;
    reply_used(client, request, ops, out);
}

void beanstalk_use(struct client *client, struct arguments *arguments)
{
    if (slice_equal(arguments->tube, state_of(client)->used->name))
        request_add(client, reply_used, 0);
    else
        add_choice(client, reply_use, arguments->tube);
}

static void reply_watch(struct client *client, struct request *request, const struct op *ops,
                        struct buffer *out)
{
    (void)ops;
    const struct beanstalk_state *state = state_of(client);
    struct slice name = *REQUEST_CONTEXT(request, struct slice);
    if (watched_find(state, name) < state->watched_count || watched_add(client, name)) {
        beanstalk_write_number(out, SLICE("WATCHING"), state->watched_count);
        return;
    }
    client_log(client, "a connection may watch 5,000 tubes, while buffer_memory lasts");
    buffer_add(out, SLICE("OUT_OF_MEMORY\r\n"));
}

void beanstalk_watch(struct client *client, struct arguments *arguments)
{
    add_choice(client, reply_watch, arguments->tube);
}

static void reply_ignore(struct client *client, struct request *request, const struct op *ops,
                         struct buffer *out)
{
    (void)ops;
    struct beanstalk_state *state = state_of(client);
    size_t place = watched_find(state, *REQUEST_CONTEXT(request, struct slice));
    if (place == 0 && state->watched_count == 1) {
        buffer_add(out, SLICE("NOT_IGNORED\r\n"));
        return;
    }
    if (place < state->watched_count) watched_remove(state, place);
    beanstalk_write_number(out, SLICE("WATCHING"), state->watched_count);
}

void beanstalk_ignore(struct client *client, struct arguments *arguments)
{
    add_choice(client, reply_ignore, arguments->tube);
}

static void reply_watched(struct client *client, struct request *request, const struct op *ops,
                          struct buffer *out)
{
    (void)request, (void)ops;
    const struct beanstalk_state *state = state_of(client);
    struct buffer yaml = {0};
    buffer_add(&yaml, YAML_START);
    for (size_t i = 0; i < state->watched_count; i++) yaml_add_item(&yaml, state->watched[i]->name);
    beanstalk_write_yaml(out, &yaml);
}

void beanstalk_list_tubes_watched(struct client *client, struct arguments *arguments)
{
    (void)arguments;
    request_add(client, reply_watched, 0);
}

static void add_on_used_tube(struct client *client, reply_fn *reply, struct op op)
{
    op.queue = state_of(client)->used->name;
    struct request *request = request_add(client, reply, 1);
    if (request) *request_ops(client, request) = op;
}

static void reply_peek(struct client *client, struct request *request, const struct op *op,
                       struct buffer *out)
{
    (void)request;
    if (op->status == OP_OK)
        beanstalk_write_job(out, SLICE("FOUND"),
                            locator_of(op->messages->receipt.first_id, state_of(client)->used->tag),
                            op->messages->body);
    else
        beanstalk_write_failure(client, op, out);
}

void beanstalk_peek_ready(struct client *client, struct arguments *arguments)
{
    (void)arguments;
    add_on_used_tube(client, reply_peek, (struct op){.kind = OP_PEEK});
}

void beanstalk_peek_delayed(struct client *client, struct arguments *arguments)
{
    (void)arguments;
    add_on_used_tube(client, reply_peek, (struct op){.kind = OP_PEEK_DELAYED});
}

void beanstalk_peek_buried(struct client *client, struct arguments *arguments)
{
    (void)arguments;
    add_on_used_tube(client, reply_peek, (struct op){.kind = OP_PEEK_DEAD});
}

static void reply_kick(struct client *client, struct request *request, const struct op *op,
                       struct buffer *out)
{
    (void)request;
    if (op->status == OP_OK || op->number)
        beanstalk_write_number(out, SLICE("KICKED"), (uint64_t)op->number);
    else
        beanstalk_write_failure(client, op, out);
}

void beanstalk_kick(struct client *client, struct arguments *arguments)
{
    add_on_used_tube(client, reply_kick,
                     (struct op){.kind = OP_MAKE_READY, .one.most = (int64_t)arguments->numbers[0]});
}

static void reply_pause(struct client *client, struct request *request, const struct op *op,
                        struct buffer *out)
{
    (void)request;
    if (op->status != OP_OK) {
        beanstalk_write_failure(client, op, out);
        return;
    }
    tube_count(op->queue, TUBE_PAUSES);
    buffer_add(out, SLICE("PAUSED\r\n"));
}

struct pause {
    struct slice tube;
    int64_t ms;
};

static void pause_if_found(struct client *client, struct request *request, const struct op *stats,
                           struct buffer *out)
{
    const struct pause *pause = REQUEST_CONTEXT(request, struct pause);
    if (!beanstalk_check_tube(client, stats, out)) return;
    struct op *op = request_continue(client, request, 1);
    if (op) *op = (struct op){.kind = OP_PAUSE, .queue = pause->tube, .one.ms = pause->ms};
    request->reply = reply_pause;
}

void beanstalk_pause_tube(struct client *client, struct arguments *arguments)
{
    struct request *request = request_add(client, pause_if_found, 1);
    if (!request) return;
    *REQUEST_CONTEXT(request, struct pause) =
        (struct pause){arguments->tube, (int64_t)arguments->numbers[0] * SECOND_MS};
    *request_ops(client, request) = beanstalk_stats_op(arguments->tube);
    client_barrier(client);
}
