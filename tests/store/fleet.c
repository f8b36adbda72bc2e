#include "store/fleet.h"

#include <stdlib.h>

#include "base/log.h"
#include "support/check.h"
#include "support/rig.h"

enum {
    LONGEST_AWAIT_MS = 120000,
    LONGEST_HANG_MS = 4000, /* Twice what it takes to be replaced. */
    SETTLING_MS = 260,      /* In which every node reads the catalog, and hears from the others. */
    SETTLING_ROUNDS = 40,
    MOST_STEPS_AT_ONCE = 20000,
};

static saker_status on_batch_done(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    struct fleet_connection *connection = state;
    if (reply_limit_handle(&connection->limit, &connection->batch, msg)) return SAKER_OK;
    assert_true(connection->out && msg == &connection->batch.msg && msg->type == STORE_BATCH_DONE);
    connection->out = false;
    return SAKER_OK;
}

static void ignore_log(void *arg, saker_log_level level, const char *line)
{
    (void)arg, (void)level, (void)line;
}

static void note(const struct fleet_node *node, const char *what)
{
    log_info("test: at %" PRId64 ", node " NODE_ID_FORMAT " %s", node->fleet->engine.now, node->store->node,
             what);
}

static void start_node(struct fleet *fleet, struct fleet_node *node)
{
    static const saker_behavior behavior = {.receive = on_batch_done};
    struct local_store_options options = fleet->options;
    options.seed = hash_bytes(SLICE("node"), fleet->dice.seed + fleet->boots++);
    saker_runtime_options runtime = {.simulated = true, .seed = options.seed, .log = ignore_log};
    assert_int_equal(saker_runtime_create(&runtime, &node->runtime), SAKER_OK);
    saker_sim_spend(node->runtime, dice_roll(&fleet->dice, DAY_MS) * UINT64_C(1000000));
    for (struct fleet_connection *each = node->connections; each < node->connections + CONNECTIONS; each++)
        assert_int_equal(saker_spawn(node->runtime, &behavior, &(saker_spawn_options){.state = each},
                                     &each->batch.reply_to),
                         SAKER_OK);
    sim_client_init(&node->client, &fleet->engine);
    struct error error;
    node->store =
        engine_store_start(node->runtime, &node->client.engine, &options, fleet->make_rulebook(), &error);
    if (!node->store) fail_msg("%s", error.text);
    note(node, "starts");
}

void fleet_start(struct fleet *fleet)
{
    FOR_NODES(node, fleet)
    if (!node->store) start_node(fleet, node);
}

/* The node takes a batch's arena with it, and so the results of earlier rounds too. */
static void refuse(struct fleet_connection *connection)
{
    struct batch *batch = &connection->batch;
    for (batch->done = 0; batch->done < batch->count; batch->done++)
        op_refuse(&batch->ops[batch->done], OP_UNAVAILABLE, NULL);
    connection->out = false;
}

void fleet_kill(struct fleet_node *node)
{
    if (!node->store) return;
    sim_client_cut_off(&node->client);
    if (node->is_stepping) return; /* It can do no more, and is freed when the step ends. */
    note(node, "is gone");
    node->is_stepping = true;
    saker_runtime_destroy(node->runtime);
    store_destroy(node->store);
    node->store = NULL;
    node->paused_until = node->is_closing = node->is_stepping = false;
    for (struct fleet_connection *each = node->connections; each < node->connections + CONNECTIONS; each++) {
        if (each->out) refuse(each);
        each->batch.session = NULL;
    }
}

void fleet_close(struct fleet_node *node)
{
    note(node, "closes");
    node->is_closing = true;
    store_close(node->store);
}

void fleet_pause(struct fleet_node *node, int64_t ms)
{
    note(node, ms ? "pauses" : "resumes");
    node->paused_until = node->fleet->engine.now + ms;
}

bool fleet_is_paused(const struct fleet_node *node)
{
    return node->fleet->engine.now < node->paused_until;
}

static bool is_running(const struct fleet_node *node)
{
    return node->store && !node->is_stepping && !fleet_is_paused(node);
}

struct fleet_node *fleet_owner(struct fleet *fleet)
{
    uint64_t id = sim_engine_owner(&fleet->engine);
    FOR_NODES(node, fleet)
    if (node->store && node->store->node == id) return node;
    return NULL;
}

struct fleet_node *fleet_pick(struct fleet *fleet, const struct fleet_node *except)
{
    struct fleet_node *picked = NULL;
    uint32_t count = 0;
    FOR_NODES(node, fleet)
    if (node != except && is_running(node) && dice_one_in(&fleet->dice, ++count)) picked = node;
    return picked;
}

static void cause_mishap(struct fleet *fleet)
{
    struct dice *dice = &fleet->dice;
    struct fleet_node *node = dice_one_in(dice, 3) ? fleet_pick(fleet, NULL) : fleet_owner(fleet);
    if (!node) return;
    fleet->mishaps++;
    switch (dice_roll(dice, 3)) {
    case 0: fleet_kill(node); break;
    case 1: fleet_close(node); break;
    default: fleet_pause(node, 1 + dice_roll(dice, LONGEST_HANG_MS));
    }
    /* A second one may meet the takeover. */
    if (dice_one_in(dice, 3)) fleet->steps_to_mishap = 1 + dice_roll(dice, dice_one_in(dice, 2) ? 60 : 600);
}

static void stall(struct sim_client *client)
{
    struct fleet_node *node = CONTAINER_OF(client, struct fleet_node, client);
    struct fleet *fleet = node->fleet;
    if (client->is_cut_off) return;
    fleet->stalls++;
    note(node, "hangs in a call");
    if (dice_one_in(&fleet->dice, 3))
        fleet_kill(node);
    else
        fleet_advance(fleet, dice_roll(&fleet->dice, LONGEST_HANG_MS));
}

static bool step_node(struct fleet_node *node)
{
    node->is_stepping = true;
    bool stepped = saker_sim_step(node->runtime);
    node->is_stepping = node->client.is_recovering = false;
    bool has_stopped = !stepped && !saker_alive(node->runtime, node->store->actor);
    node->fleet->has_failed_node |= has_stopped && (node->store->failed || !node->is_closing);
    if (!has_stopped && !node->client.is_cut_off) return stepped;
    fleet_kill(node);
    return true;
}

bool fleet_step(struct fleet *fleet)
{
    for (uint32_t i = 0, first = dice_roll(&fleet->dice, NODES); i < NODES; i++) {
        struct fleet_node *node = &fleet->nodes[(first + i) % NODES];
        if (!is_running(node) || !step_node(node)) continue;
        if (fleet->steps_to_mishap && --fleet->steps_to_mishap == 0) cause_mishap(fleet);
        return true;
    }
    return false;
}

static void run_until_idle(struct fleet *fleet)
{
    for (int steps = 0; fleet_step(fleet); steps++)
        if (steps == MOST_STEPS_AT_ONCE) fail_msg("the nodes are busy for ever, though no time passes");
}

static void pass_a_millisecond(struct fleet *fleet)
{
    fleet->engine.now++;
    FOR_NODES(node, fleet)
    if (node->store) saker_sim_spend(node->runtime, 1000000);
}

void fleet_advance(struct fleet *fleet, int64_t ms)
{
    int64_t end = fleet->engine.now + ms;
    for (run_until_idle(fleet); fleet->engine.now < end; run_until_idle(fleet)) pass_a_millisecond(fleet);
}

static void submit(struct fleet_node *node, struct fleet_connection *connection)
{
    connection->out = true;
    reply_limit_apply(&connection->limit, &connection->batch);
    if (!node->store)
        refuse(connection);
    else if (!store_submit(node->store, &connection->batch))
        batch_return_unserved(&connection->batch);
}

void fleet_send(struct fleet_node *node, size_t connection, struct op *ops, size_t count)
{
    struct batch *batch = &node->connections[connection].batch;
    assert_false(node->connections[connection].out);
    arena_reset(&batch->arena);
    batch->ops = ops;
    batch->count = (uint32_t)count;
    batch->done = 0;
    batch->impatient = false;
    submit(node, &node->connections[connection]);
}

void fleet_await(struct fleet_node *node, size_t index)
{
    struct fleet *fleet = node->fleet;
    struct fleet_connection *connection = &node->connections[index];
    int64_t deadline = fleet->engine.now + LONGEST_AWAIT_MS;
    for (int steps = 0; connection->out || connection->batch.done < connection->batch.count; steps++) {
        if (fleet->engine.now > deadline || steps > MOST_STEPS_AT_ONCE) fail_msg("a node never answered");
        if (!connection->out)
            submit(node, connection);
        else if (!fleet_step(fleet))
            pass_a_millisecond(fleet), steps = 0;
    }
}

struct op fleet_do(struct fleet_node *node, struct op op)
{
    fleet_send(node, CONNECTIONS - 1, &op, 1);
    fleet_await(node, CONNECTIONS - 1);
    node->connections[CONNECTIONS - 1].batch.ops = NULL;
    return op;
}

bool fleet_settle(struct fleet *fleet)
{
    for (int round = 0; round < SETTLING_ROUNDS && !fleet->has_failed_node; round++) {
        int64_t claims = fleet->engine.claims, then = fleet->engine.now + SETTLING_MS;
        fleet_advance(fleet, SETTLING_MS);
        struct fleet_node *owner = fleet_owner(fleet);
        bool served = owner && is_running(owner);
        FOR_NODES(node, fleet)
        if (served && is_running(node))
            served = node->store->ready && node->store->owners->node == owner->store->node &&
                     fleet_do(node, (struct op){.kind = OP_MODE}).status == OP_OK && owner->store;
        if (served && fleet->engine.now == then && fleet->engine.claims == claims) return true;
    }
    return false;
}

struct fleet *fleet_create(uint64_t seed, bool is_cluster)
{
    struct fleet *fleet = calloc(1, sizeof *fleet);
    assert_non_null(fleet);
    log_set_level(getenv("SAKER_TEST_LOG") ? LOG_LEVEL_DEBUG : LOG_LEVEL_OFF);
    fleet->dice.seed = hash_bytes(SLICE("fleet"), seed);
    sim_engine_init(&fleet->engine, seed, is_cluster);
    fleet->engine.stall = stall;
    fleet->options = (struct local_store_options){.memory = 64 * KIB, .segment_size = RIG_SEGMENT};
    fleet->make_rulebook = rulebook_create;
    FOR_NODES(node, fleet) node->fleet = fleet;
    return fleet;
}

void fleet_destroy(struct fleet *fleet)
{
    FOR_NODES(node, fleet)
    {
        fleet_kill(node);
        for (size_t i = 0; i < CONNECTIONS; i++) arena_free(&node->connections[i].batch.arena);
    }
    sim_engine_free(&fleet->engine);
    free(fleet);
}
