#include "store/requests.h"

#include "support/check.h"

int setup(void **state)
{
    struct rig *rig = *state = rig_create(1);
    rig->options.memory = 256 * KIB;
    return rig_start(rig) ? 0 : -1;
}

int teardown(void **state)
{
    rig_destroy(*state);
    return 0;
}

void restart(struct rig *rig)
{
    rig_crash(rig, true);
    assert_true(rig_start(rig));
}

enum op_status configure(struct rig *rig, const char *queue, const char *name, const char *value)
{
    struct setting_pair pair = {.name = slice_of(name), .value = slice_of(value)};
    return rig_do(rig,
                  (struct op){.kind = OP_CONFIGURE, .queue = slice_of(queue), .count = 1, .pairs = &pair})
        .status;
}

void set(struct rig *rig, const char *queue, const char *name, const char *value)
{
    assert_int_equal(configure(rig, queue, name, value), OP_OK);
}

void put(struct rig *rig, const char *queue, const char *body, struct draft_options options)
{
    struct draft draft = {.body = slice_of(body), .options = &options};
    assert_int_equal(
        rig_do(rig, (struct op){.kind = OP_PUT, .queue = slice_of(queue), .count = 1, .put.drafts = &draft})
            .status,
        OP_OK);
}

void put_many(struct rig *rig, uint32_t count, const struct draft_options *options)
{
    struct draft drafts[500];
    for (size_t i = 0; i < COUNT_OF(drafts); i++)
        drafts[i] = (struct draft){.body = SLICE("many"), .options = options};
    for (; count; count -= COUNT_OF(drafts))
        assert_int_equal(
            rig_do(rig,
                   (struct op){.kind = OP_PUT, .queue = Q, .count = COUNT_OF(drafts), .put.drafts = drafts})
                .status,
            OP_OK);
}

struct message expect(struct rig *rig, enum op_kind kind, const char *queue, const char *body)
{
    struct op op = rig_do(rig, (struct op){.kind = kind, .queue = slice_of(queue), .fetch.lease_ms = 1000});
    assert_int_equal(op.status, body ? OP_OK : OP_EMPTY);
    if (!body) return (struct message){0};
    assert_slice_equal(op.messages[0].body, body);
    return op.messages[0];
}

int64_t ready_in(struct rig *rig, const char *queue)
{
    return rig_do(rig, (struct op){.kind = OP_COUNT, .queue = slice_of(queue)}).number;
}

struct queue_stats stats_of(struct rig *rig, const char *queue)
{
    struct op op = rig_do(rig, (struct op){.kind = OP_STATS, .queue = slice_of(queue)});
    assert_int_equal(op.status, OP_OK);
    return op.queues[0];
}

enum op_status settle(struct rig *rig, enum op_kind kind, struct receipt receipt)
{
    return rig_do(rig, (struct op){.kind = kind, .queue = Q, .lease.receipt = receipt}).status;
}

void begin_waiting(struct rig *rig, size_t client, struct op *op, enum op_kind kind)
{
    *op = (struct op){.kind = kind, .queue = Q, .fetch.wait = HOUR_MS};
    rig_send(rig, client, op, 1);
    rig_run_until_idle(rig);
    assert_true(rig->clients[client].out);
}

void assert_served(struct rig *rig, size_t client, const struct op *op, const char *body)
{
    rig_run_until_idle(rig);
    assert_false(rig->clients[client].out);
    assert_int_equal(op->status, body ? OP_OK : OP_EMPTY);
    if (body) assert_slice_equal(op->messages[0].body, body);
}

void pass_a_checkpoint(struct rig *rig)
{
    for (int64_t before = rig_totals(rig).checkpoints; rig_totals(rig).checkpoints < before + 2;)
        assert_int_equal(rig_put(rig, "filler", serial_body(1, 10000)), OP_OK);
}

void restart_from_a_checkpoint(struct rig *rig)
{
    pass_a_checkpoint(rig);
    restart(rig);
}
