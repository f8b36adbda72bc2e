/* What the clients of a forwarding node notice when frames go astray, or its owner changes: waits go on, open
 * reads come back, and nothing runs twice. SAKER_FLEETS sets how many seeds are tried, from SAKER_FIRST_SEED
 * on. */
#include "store/fleet.h"
#include "store/redis_process.h"
#include "support/check.h"
#include "support/rig.h"
#include "support/seeds.h"

enum { DEFAULT_FLEETS = 6, TAKEOVER_LIMIT_MS = 3000, HANDOVER_LIMIT_MS = 500, BODY_SIZE = 40 };
enum ending { KILLED, CLOSED, PAUSED, ENDINGS };

struct scene {
    struct fleet *fleet;
    struct fleet_node *owner, *forwarder, *other;
};

static struct scene begin_scene(uint64_t seed)
{
    struct scene scene = {.fleet = fleet_create(seed, seed % 2)};
    fleet_start(scene.fleet);
    assert_true(fleet_settle(scene.fleet));
    scene.owner = fleet_owner(scene.fleet);
    scene.forwarder = fleet_pick(scene.fleet, scene.owner);
    FOR_NODES(node, scene.fleet)
    if (node != scene.owner && node != scene.forwarder) scene.other = node;
    /* So that what follows falls anywhere between two heartbeats. */
    fleet_advance(scene.fleet, dice_roll(&scene.fleet->dice, 250));
    return scene;
}

static void end_node(struct fleet_node *node, enum ending ending)
{
    if (ending == KILLED) fleet_kill(node);
    if (ending == CLOSED) fleet_close(node);
    if (ending == PAUSED) fleet_pause(node, HOUR_MS);
}

struct play {
    void (*run)(struct scene *scene, enum ending ending);
};

static void play_each_ending(void **state)
{
    const struct play *play = *state;
    struct seeds seeds = seeds_from_environment("SAKER_FLEETS", DEFAULT_FLEETS);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        for (enum ending ending = 0; ending < ENDINGS; ending++) {
            struct scene scene = begin_scene(seed);
            play->run(&scene, ending);
            fleet_destroy(scene.fleet);
        }
    }
}

static enum op_status put(struct fleet_node *node, uint32_t serial)
{
    struct draft draft = {.body = serial_body(serial, BODY_SIZE)};
    return fleet_do(node, (struct op){.kind = OP_PUT, .queue = SLICE("q"), .count = 1, .put.drafts = &draft})
        .status;
}

static struct op on_queue(enum op_kind kind, int64_t wait)
{
    return (struct op){.kind = kind, .queue = SLICE("q"), .fetch.wait = wait};
}

static int64_t count_ready(struct fleet_node *node)
{
    struct op count = fleet_do(node, on_queue(OP_COUNT, 0));
    assert_int_equal(count.status, OP_OK);
    return count.number;
}

static struct op run_on(struct fleet_node *node, size_t connection, struct op op)
{
    fleet_send(node, connection, &op, 1);
    fleet_await(node, connection);
    node->connections[connection].batch.ops = NULL;
    return op;
}

static void assert_gave(struct op op, uint32_t serial)
{
    assert_int_equal(op.status, OP_OK);
    assert_int_equal(op.found, 1);
    assert_int_equal(body_serial(op.messages->body), serial);
}

static void a_request_is_held_until_the_next_owner_serves(struct scene *scene, enum ending ending)
{
    int64_t began = scene->fleet->engine.now;
    assert_int_equal(put(scene->forwarder, 1), OP_OK);
    end_node(scene->owner, ending);
    /* What is sent to a paused owner is under way, until the silence has been noticed. */
    fleet_advance(scene->fleet, ending == PAUSED ? 1100 : 0);
    assert_gave(fleet_do(scene->forwarder, on_queue(OP_TAKE, 0)), 1);
    assert_in_range(scene->fleet->engine.now - began, 0,
                    ending == CLOSED ? HANDOVER_LIMIT_MS : TAKEOVER_LIMIT_MS);
}

static void waiters_outlast_the_owner(struct scene *scene, enum ending ending)
{
    struct fleet_node *nodes[] = {scene->forwarder, scene->other};
    struct op takes[] = {on_queue(OP_TAKE, OP_WAIT_FOREVER), on_queue(OP_LEASE, HOUR_MS)};
    takes[1].fetch.lease_ms = HOUR_MS;
    for (size_t i = 0; i < COUNT_OF(nodes); i++) fleet_send(nodes[i], 0, &takes[i], 1);
    fleet_advance(scene->fleet, 0);
    end_node(scene->owner, ending);
    /* Well past the timeout, which is for requests that do not wait. */
    fleet_advance(scene->fleet, 2 * scene->fleet->engine.url.timeout);
    for (size_t i = 0; i < COUNT_OF(nodes); i++) assert_true(nodes[i]->connections[0].out);

    for (uint32_t serial = 1; serial <= 3; serial++) assert_int_equal(put(scene->other, serial), OP_OK);
    for (size_t i = 0; i < COUNT_OF(nodes); i++) fleet_await(nodes[i], 0);
    bool in_order = takes[0].found && body_serial(takes[0].messages->body) == 1;
    assert_gave(takes[0], in_order ? 1 : 2);
    assert_gave(takes[1], in_order ? 2 : 1);
    assert_int_equal(count_ready(scene->forwarder), 1);
}

static void a_wait_keeps_its_deadline_under_the_next_owner(struct scene *scene, enum ending ending)
{
    enum { WAIT_MS = 7000 };
    int64_t began = scene->fleet->engine.now;
    struct op take = on_queue(OP_TAKE, WAIT_MS);
    fleet_send(scene->forwarder, 0, &take, 1);
    fleet_advance(scene->fleet, 2000);
    end_node(scene->owner, ending);
    fleet_await(scene->forwarder, 0);
    assert_int_equal(take.status, OP_EMPTY);
    assert_in_range(scene->fleet->engine.now - began, WAIT_MS, WAIT_MS + 20);
}

static void a_client_that_hangs_up_while_there_is_no_owner_gets_nothing(struct scene *scene,
                                                                        enum ending ending)
{
    struct op take = on_queue(OP_TAKE, OP_WAIT_FOREVER);
    fleet_send(scene->forwarder, 0, &take, 1);
    fleet_advance(scene->fleet, 0);
    end_node(scene->owner, ending);
    store_stop_waiting(scene->forwarder->store, &scene->forwarder->connections[0].batch);
    assert_true(fleet_settle(scene->fleet));
    assert_int_equal(put(scene->other, 1), OP_OK);
    fleet_await(scene->forwarder, 0);
    assert_int_equal(take.status, OP_EMPTY);
    assert_int_equal(count_ready(scene->other), 1);
}

static void no_message_goes_to_the_waiter_of_a_node_that_is_gone(struct scene *scene, enum ending ending)
{
    struct op take = on_queue(OP_TAKE, OP_WAIT_FOREVER);
    fleet_send(scene->forwarder, 0, &take, 1);
    fleet_advance(scene->fleet, 0);
    end_node(scene->forwarder, ending);
    /* A paused node still listens, so only its silence tells. */
    fleet_advance(scene->fleet, ending == PAUSED ? 1500 : 10);
    assert_int_equal(put(scene->other, 1), OP_OK);
    assert_int_equal(count_ready(scene->other), 1);
    fleet_kill(scene->forwarder); /* While `take` exists. */
}

static void the_open_reads_of_a_node_that_is_gone_come_back(struct scene *scene, enum ending ending)
{
    assert_int_equal(put(scene->other, 1), OP_OK);
    assert_gave(run_on(scene->forwarder, 0, on_queue(OP_OPEN, 0)), 1);
    fleet_advance(scene->fleet, 2 * scene->fleet->engine.url.timeout);
    assert_int_equal(count_ready(scene->other), 0);
    end_node(scene->forwarder, ending);
    int64_t limit = ending == PAUSED ? scene->fleet->engine.url.timeout + 500 : 1000;
    assert_gave(fleet_do(scene->other, on_queue(OP_TAKE, limit)), 1);
}

static void a_close_that_was_meant_for_a_lost_read_confirms_no_other(struct scene *scene, enum ending ending)
{
    struct fleet_node *node = scene->forwarder;
    assert_int_equal(put(node, 1), OP_OK);
    assert_gave(run_on(node, 0, on_queue(OP_OPEN, 0)), 1);
    end_node(scene->owner, ending);
    assert_true(fleet_settle(scene->fleet));
    assert_int_equal(count_ready(node), 1);

    assert_int_equal(run_on(node, 0, on_queue(OP_OPEN, 0)).status, OP_UNAVAILABLE);
    assert_int_equal(run_on(node, 0, on_queue(OP_CLOSE, 0)).status, OP_UNAVAILABLE);
    assert_int_equal(run_on(node, 0, (struct op){.kind = OP_END_SESSION}).status, OP_OK);
    assert_gave(run_on(node, 0, on_queue(OP_OPEN, 0)), 1);
    assert_int_equal(run_on(node, 0, on_queue(OP_CLOSE, 0)).status, OP_OK);
    assert_int_equal(run_on(node, 0, (struct op){.kind = OP_END_SESSION}).status, OP_OK);
    assert_int_equal(count_ready(node), 0);
}

/* A put meets a waiter, and after that many steps the owner dies; or the waiter's node loses its
 * subscription, and the owner dies before that is back. False if there are not that many steps. */
static bool interrupt_delivery(uint64_t seed, int steps, bool breaks_bus)
{
    struct scene scene = begin_scene(seed);
    struct draft draft = {.body = serial_body(1, BODY_SIZE)};
    struct op take = on_queue(OP_TAKE, 6000),
              put = {.kind = OP_PUT, .queue = take.queue, .count = 1, .put.drafts = &draft};
    fleet_send(scene.forwarder, 0, &take, 1);
    fleet_advance(scene.fleet, 0);
    fleet_send(scene.owner, 0, &put, 1);
    int taken = 0;
    while (taken < steps && fleet_step(scene.fleet)) taken++;
    if (breaks_bus) {
        sim_buses_break(&scene.fleet->engine.pubsub, &scene.forwarder->client);
        fleet_pause(scene.forwarder, 10);
        fleet_advance(scene.fleet, 0);
    }
    fleet_kill(scene.owner);
    fleet_await(scene.forwarder, 0);
    struct op stats = fleet_do(scene.other, on_queue(OP_STATS, 0));
    if (take.status == OP_EMPTY && stats.status == OP_OK && stats.queues->position > stats.queues->ready)
        fail_msg("seed %" PRIu64 ", step %d: the message was taken, and the waiter went on waiting", seed,
                 steps);
    fleet_destroy(scene.fleet);
    return taken == steps;
}

static void interrupt_at_every_step(bool breaks_bus)
{
    struct seeds seeds = seeds_from_environment("SAKER_FLEETS", DEFAULT_FLEETS);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++)
        for (int steps = 0; interrupt_delivery(seed, steps, breaks_bus);) steps++;
}

static void a_waiter_that_was_served_by_a_dying_owner_does_not_wait_again(void **state)
{
    (void)state;
    interrupt_at_every_step(false);
}

static void a_waiter_that_was_served_while_its_node_could_not_hear_does_not_wait_again(void **state)
{
    (void)state;
    interrupt_at_every_step(true);
}

/* Requests on every connection at once, each of one message. */

enum { MESSAGES = 150, CONSUMERS = 2 /* On each node; its other connections put. */ };

struct traffic {
    struct fleet *fleet;
    struct request_slot {
        struct op op;
        struct draft draft;
        char body[BODY_SIZE];
    } slots[NODES][CONNECTIONS];
    uint32_t serials;
    bool acknowledged[MESSAGES + 1], received[MESSAGES + 1];
    int64_t refused_puts, refused_takes;
};

static void note_receipt(struct traffic *traffic, const struct message *message)
{
    uint32_t serial = body_serial(message->body);
    assert_in_range(serial, 1, traffic->serials);
    if (traffic->received[serial]) fail_msg("message %u came twice", serial);
    traffic->received[serial] = true;
}

static void note_result(struct traffic *traffic, struct request_slot *slot)
{
    const struct op *op = &slot->op;
    if (!op->count) return;
    if (op->status == OP_UNAVAILABLE)
        ++*(op->kind == OP_PUT ? &traffic->refused_puts : &traffic->refused_takes);
    else if (op->kind == OP_PUT)
        traffic->acknowledged[body_serial(slot->draft.body)] = op->status == OP_OK;
    else if (op->status == OP_OK)
        note_receipt(traffic, op->messages);
    slot->op = (struct op){0};
}

static void make_request(struct traffic *traffic, struct request_slot *slot, bool consumes)
{
    slot->op =
        on_queue(consumes ? OP_TAKE : OP_PUT, consumes ? 1 + dice_roll(&traffic->fleet->dice, 4000) : 0);
    slot->op.count = 1;
    if (consumes) return;
    put_slice(slot->body, serial_body(++traffic->serials, BODY_SIZE));
    slot->draft = (struct draft){.body = {slot->body, BODY_SIZE}};
    slot->op.put.drafts = &slot->draft;
}

/* Returns whether any request is out. Puts are the rarer, so that consumers wait. */
static bool tend_connections(struct traffic *traffic)
{
    bool is_busy = false;
    FOR_NODES(node, traffic->fleet)
    {
        for (size_t i = 0; i < CONNECTIONS; i++) {
            struct request_slot *slot = &traffic->slots[node - traffic->fleet->nodes][i];
            if (!node->connections[i].out) note_result(traffic, slot);
            if (!slot->op.count && node->store && !node->is_closing && traffic->serials < MESSAGES &&
                dice_one_in(&traffic->fleet->dice, i < CONSUMERS ? 2 : 20)) {
                make_request(traffic, slot, i < CONSUMERS);
                node->connections[i].limit.bytes = i == 0; /* The first must ask for memory each time. */
                fleet_send(node, i, &slot->op, 1);
            }
            is_busy |= slot->op.count;
        }
    }
    return is_busy;
}

/* A take that is refused may have taken a message. Nothing else can excuse one that is missing. */
static void run_traffic(struct traffic *traffic, uint64_t seed, struct bus_faults faults, uint32_t mishaps)
{
    struct fleet *fleet = traffic->fleet = begin_scene(seed).fleet;
    fleet->engine.pubsub.faults = faults;
    for (int64_t deadline = fleet->engine.now + HOUR_MS / 6;
         tend_connections(traffic) || traffic->serials < MESSAGES;) {
        assert_true(fleet->engine.now < deadline);
        if (dice_strikes(&fleet->dice, mishaps)) fleet->steps_to_mishap = 1 + dice_roll(&fleet->dice, 20);
        fleet_start(fleet);
        fleet_advance(fleet, dice_roll(&fleet->dice, 50));
    }
    fleet->engine.pubsub.faults = (struct bus_faults){0};
    fleet->steps_to_mishap = 0;
    fleet_start(fleet);
    assert_true(fleet_settle(fleet));
    struct op rest = fleet_do(fleet_owner(fleet),
                              (struct op){.kind = OP_TAKE, .queue = SLICE("q"), .count = 2 * MESSAGES});
    for (size_t i = 0; i < rest.found; i++) note_receipt(traffic, &rest.messages[i]);
    int64_t missing = 0;
    for (size_t serial = 1; serial <= MESSAGES; serial++)
        missing += traffic->acknowledged[serial] && !traffic->received[serial];
    if (missing > traffic->refused_takes)
        fail_msg("seed %" PRIu64 ": %" PRId64 " messages are missing, and %" PRId64 " takes were refused",
                 seed, missing, traffic->refused_takes);
}

static void lost_and_repeated_frames_cost_only_time(void **state)
{
    (void)state;
    struct seeds seeds = seeds_from_environment("SAKER_FLEETS", DEFAULT_FLEETS);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        struct traffic traffic = {0};
        run_traffic(&traffic, seed, (struct bus_faults){.drops = 10, .repeats = 2, .breaks = 100}, 0);
        const struct sim_pubsub *pubsub = &traffic.fleet->engine.pubsub;
        assert_true(pubsub->dropped && pubsub->repeated);
        FOR_NODES(node, traffic.fleet) assert_true(node->connections[0].limit.offers > 0);
        assert_int_equal(traffic.refused_puts + traffic.refused_takes, 0);
        for (size_t serial = 1; serial <= MESSAGES; serial++) assert_true(traffic.received[serial]);
        fleet_destroy(traffic.fleet);
    }
}

static void no_request_runs_twice_though_owners_change_too(void **state)
{
    (void)state;
    struct seeds seeds = seeds_from_environment("SAKER_FLEETS", DEFAULT_FLEETS);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        struct traffic traffic = {0};
        run_traffic(&traffic, seed, (struct bus_faults){.drops = 20, .repeats = 2, .breaks = 200}, 60);
        fleet_destroy(traffic.fleet);
    }
}

static void a_lease_ends_on_time_though_the_next_owner_finds_the_clock_behind(struct scene *scene,
                                                                              enum ending ending)
{
    assert_int_equal(put(scene->forwarder, 1), OP_OK);
    struct op lease = on_queue(OP_LEASE, 0);
    lease.fetch.lease_ms = 2 * TAKEOVER_LIMIT_MS;
    assert_int_equal(fleet_do(scene->forwarder, lease).status, OP_OK);
    end_node(scene->owner, ending);
    scene->fleet->engine.now -= HOUR_MS;
    fleet_advance(scene->fleet, lease.fetch.lease_ms - 500);
    assert_int_equal(count_ready(scene->forwarder), 0);
    fleet_advance(scene->fleet, TAKEOVER_LIMIT_MS + 500);
    assert_int_equal(count_ready(scene->forwarder), 1);
}

#define PLAY(run)                                                                                            \
    {                                                                                                        \
#run, play_each_ending, NULL, NULL, &(struct play)                                                   \
        {                                                                                                    \
            run                                                                                              \
        }                                                                                                    \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAY(a_request_is_held_until_the_next_owner_serves),
        PLAY(waiters_outlast_the_owner),
        PLAY(a_wait_keeps_its_deadline_under_the_next_owner),
        PLAY(a_lease_ends_on_time_though_the_next_owner_finds_the_clock_behind),
        PLAY(a_client_that_hangs_up_while_there_is_no_owner_gets_nothing),
        PLAY(no_message_goes_to_the_waiter_of_a_node_that_is_gone),
        PLAY(the_open_reads_of_a_node_that_is_gone_come_back),
        PLAY(a_close_that_was_meant_for_a_lost_read_confirms_no_other),
        cmocka_unit_test(a_waiter_that_was_served_by_a_dying_owner_does_not_wait_again),
        cmocka_unit_test(a_waiter_that_was_served_while_its_node_could_not_hear_does_not_wait_again),
        cmocka_unit_test(lost_and_repeated_frames_cost_only_time),
        cmocka_unit_test(no_request_runs_twice_though_owners_change_too),
    };
    return cmocka_run_group_tests(tests, redis_process_start, redis_process_stop);
}
