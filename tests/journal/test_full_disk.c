/* Whatever has filled the disk, and however much falls due meanwhile, every message can be taken and puts
 * then resume. Segments and memory are a 32nd of real size. */
#include <stdio.h>

#include "support/check.h"
#include "support/rig.h"

enum { SEGMENT = 512 << 10, AT_ONCE = 100 };

struct filling {
    struct rig *rig;
    int64_t messages;
    int queues;
    enum list_end end; /* That puts and takes name. */
};

struct scenario {
    void (*play)(struct filling *filling);
};

static struct slice queue_name(int number)
{
    static char name[64];
    snprintf(name, sizeof name, "a queue with a name of an ordinary length, %d", number);
    return slice_of(name);
}

static void set(struct rig *rig, const char *name, struct slice value)
{
    struct setting_pair pair = {.name = slice_of(name), .value = value};
    struct op op = {.kind = OP_CONFIGURE, .queue = SLICE("q"), .count = 1, .pairs = &pair};
    assert_int_equal(rig_do(rig, op).status, OP_OK);
}

/* False once the disk is full. */
static bool put(struct filling *filling, struct slice queue, uint32_t count, struct draft_options options)
{
    struct draft drafts[AT_ONCE];
    for (size_t i = 0; i < count; i++)
        drafts[i] = (struct draft){.body = SLICE("a job"), .options = &options};
    struct op op = {.kind = OP_PUT, .queue = queue, .count = count, .put = {drafts, filling->end}};
    enum op_status status = rig_do(filling->rig, op).status;
    if (status == OP_DISK_FULL) return false;
    assert_int_equal(status, OP_OK);
    filling->messages += count;
    return true;
}

static void drain(struct filling *filling, struct slice queue)
{
    struct op op = {.kind = OP_TAKE, .queue = queue, .count = 500, .fetch.end = (uint8_t)filling->end}, taken;
    while ((taken = rig_do(filling->rig, op)).status == OP_OK) filling->messages -= taken.found;
    assert_int_equal(taken.status, OP_EMPTY);
}

static void drain_and_delete(struct filling *filling, struct slice queue)
{
    drain(filling, queue);
    assert_int_equal(rig_do(filling->rig, (struct op){.kind = OP_DELETE, .queue = queue}).status, OP_OK);
}

static int64_t left_in_q(struct rig *rig)
{
    struct op stats = rig_do(rig, (struct op){.kind = OP_STATS, .queue = SLICE("q")});
    return stats.found ? stats.queues->ready + stats.queues->delayed : 0;
}

static void drain_all(struct filling *filling)
{
    for (int i = 0; i < 20; i++) rig_advance(filling->rig, 500);
    drain(filling, SLICE("q"));
    /* Messages that have no room to move to the other queue wait, until draining that has made some. */
    for (int round = 0; left_in_q(filling->rig); round++) {
        assert_in_range(round, 0, 20);
        drain(filling, queue_name(0));
        rig_advance(filling->rig, 11000);
        drain(filling, SLICE("q"));
    }
    drain_and_delete(filling, SLICE("q"));
    for (int i = 0; i < filling->queues; i++) drain_and_delete(filling, queue_name(i));
    assert_int_equal(filling->messages, 0);
    rig_advance(filling->rig, 3000);
    assert_true(put(filling, SLICE("q"), 1, (struct draft_options){0}));
}

static void try_disks(void (*fill)(struct filling *filling), int64_t fewest, int64_t most)
{
    for (int64_t segments = fewest; segments <= most; segments += 3) {
        struct filling filling = {.rig = rig_create((uint64_t)segments), .queues = 1};
        struct rig *rig = filling.rig;
        rig->options.segment_size = SEGMENT;
        rig->options.memory = 4 * (int64_t)SEGMENT;
        rig->sim->capacity = segments * SEGMENT + 1000;
        assert_true(rig_start(rig));
        fill(&filling);
        assert_true(filling.messages > 10 * segments);
        if (segments % 2) {
            rig_crash(rig, true);
            assert_true(rig_start(rig));
        }
        drain_all(&filling);
        rig_destroy(rig);
    }
}

static void with_many_queues(struct filling *filling)
{
    while (put(filling, queue_name(filling->queues), 1, (struct draft_options){0})) filling->queues++;
}

static void with_dedupe_keys(struct filling *filling)
{
    while (put(filling, SLICE("q"), 1,
               (struct draft_options){.dedupe_key = serial_body((uint32_t)filling->messages, 4)}))
        continue;
}

static void with_scattered_delays(struct filling *filling)
{
    while (put(filling, SLICE("q"), AT_ONCE, (struct draft_options){.delay = 1000 + filling->messages % 900}))
        continue;
}

static void with_messages_that_expire_into_another_queue(struct filling *filling)
{
    set(filling->rig, "move_expired_to", queue_name(0));
    while (put(filling, SLICE("q"), AT_ONCE, (struct draft_options){.ttl = 2000})) continue;
}

static void with_such_messages_in_a_list_that_is_popped_at_its_tail(struct filling *filling)
{
    filling->end = END_RIGHT;
    with_messages_that_expire_into_another_queue(filling);
}

static void with_leases_that_lapse_into_another_queue(struct filling *filling)
{
    set(filling->rig, "dead_letter_queue", queue_name(0));
    set(filling->rig, "max_deliveries", SLICE("1"));
    struct op lease = {.kind = OP_LEASE, .queue = SLICE("q"), .count = AT_ONCE, .fetch.lease_ms = 2000};
    while (put(filling, SLICE("q"), AT_ONCE, (struct draft_options){0}))
        assert_int_equal(rig_do(filling->rig, lease).found, AT_ONCE);
}

static void with_a_backlog_that_is_redriven(struct filling *filling)
{
    while (put(filling, SLICE("q"), AT_ONCE, (struct draft_options){0})) continue;
    struct op redrive = {
        .kind = OP_REDRIVE, .flags = OP_CREATE, .queue = SLICE("q"), .redrive.target = queue_name(0)};
    enum op_status status = rig_do(filling->rig, redrive).status;
    assert_true(status == OP_OK || status == OP_DISK_FULL);
}

static void with_a_backlog_that_is_moved(struct filling *filling)
{
    while (put(filling, SLICE("q"), AT_ONCE, (struct draft_options){0})) continue;
    struct op move = {.kind = OP_MOVE, .queue = SLICE("q"), .count = AT_ONCE, .fetch.target = queue_name(0)};
    while (rig_do(filling->rig, move).found) continue;
}

static void with_a_backlog_that_is_leased_and_never_confirmed(struct filling *filling)
{
    while (put(filling, SLICE("q"), AT_ONCE, (struct draft_options){0})) continue;
    struct op lease = {.kind = OP_LEASE, .queue = SLICE("q"), .count = OP_COUNT_MAX, .fetch.lease_ms = 4000};
    while (rig_do(filling->rig, lease).found) lease.count = 1000;
}

/* Such a consumer must not be locked out by the one before, which confirmed nothing. */
static void with_such_a_backlog_that_only_leases_drain(struct filling *filling)
{
    with_a_backlog_that_is_leased_and_never_confirmed(filling);
    rig_advance(filling->rig, 5000);
    struct op lease = {.kind = OP_LEASE, .queue = SLICE("q"), .count = AT_ONCE, .fetch.lease_ms = 4000};
    while (filling->messages > 1000) {
        struct op leased = rig_do(filling->rig, lease), confirms[AT_ONCE];
        assert_int_equal(leased.status, OP_OK);
        for (size_t i = 0; i < leased.found; i++)
            confirms[i] = (struct op){
                .kind = OP_CONFIRM, .queue = SLICE("q"), .lease.receipt = leased.messages[i].receipt};
        rig_send(filling->rig, 0, confirms, leased.found);
        rig_await(filling->rig, 0);
        for (size_t i = 0; i < leased.found; i++) assert_int_equal(confirms[i].status, OP_OK);
        filling->messages -= leased.found;
    }
}

static void it_drains(void **state)
{
    try_disks(((struct scenario *)*state)->play, 5, 14);
}

/* For the slow ones. */
static void it_drains_at_two_sizes(void **state)
{
    try_disks(((struct scenario *)*state)->play, 8, 11);
}

/* Requests that would write more than a segment. Each must end well or be refused, and lose nothing. */

enum { MANY = 40000 };

static struct op do_or_be_refused(struct rig *rig, struct op op)
{
    op = rig_do(rig, op);
    if (op.status != OP_DISK_FULL) assert_int_equal(op.status, OP_OK);
    return op;
}

static void fill_up(struct filling *filling)
{
    /* Only the store's own files may then be written to. */
    filling->rig->sim->capacity = sim_disk_used(filling->rig->sim);
    while (put(filling, queue_name(0), AT_ONCE, (struct draft_options){0})) continue;
}

static void put_many(struct filling *filling)
{
    for (int i = 0; i < MANY / AT_ONCE; i++)
        assert_true(put(filling, SLICE("q"), AT_ONCE, (struct draft_options){0}));
}

static void a_huge_lease(struct filling *filling)
{
    put_many(filling);
    fill_up(filling);
    struct op lease = {.kind = OP_LEASE, .queue = SLICE("q"), .count = MANY, .fetch.lease_ms = 100};
    assert_in_range(rig_do(filling->rig, lease).found, 1, MANY - 1);
    lease.flags = OP_ALL_OR_NONE;
    assert_int_equal(rig_do(filling->rig, lease).status, OP_DISK_FULL);
}

static enum op_status move_many_at_once(struct rig *rig)
{
    static struct op moves[MANY];
    for (size_t i = 0; i < MANY; i++)
        moves[i] = (struct op){.kind = OP_MOVE,
                               .flags = i + 1 < MANY ? OP_CHAINED : 0,
                               .queue = SLICE("q"),
                               .fetch.target = queue_name(0)};
    rig_send(rig, 0, moves, MANY);
    rig_await(rig, 0);
    for (size_t i = 1; i < MANY; i++) assert_int_equal(moves[i].status, moves[0].status);
    return moves[0].status;
}

static void a_huge_transaction(struct filling *filling)
{
    put_many(filling);
    fill_up(filling);
    assert_int_equal(move_many_at_once(filling->rig), OP_DISK_FULL);
}

static void a_flush_of_very_many_queues(struct filling *filling)
{
    for (; filling->queues < MANY / 8; filling->queues++)
        assert_true(put(filling, queue_name(filling->queues), 1, (struct draft_options){0}));
    fill_up(filling);
    filling->messages -=
        do_or_be_refused(filling->rig, (struct op){.kind = OP_FLUSH, .flags = OP_ALL_QUEUES}).number;
}

static void a_removal_of_very_many_by_their_body(struct filling *filling)
{
    for (int i = 0; i < 4; i++) put_many(filling);
    fill_up(filling);
    struct op remove = {.kind = OP_REMOVE_EQUAL, .queue = SLICE("q"), .equal.body = SLICE("a job")};
    assert_int_equal(rig_do(filling->rig, remove).status, OP_DISK_FULL);
}

static void a_move_of_large_messages_out_of_memory(struct filling *filling)
{
    enum { COUNT = 4 };
    set(filling->rig, "journal", SLICE("off"));
    for (; filling->messages < COUNT; filling->messages++)
        assert_int_equal(rig_put(filling->rig, "q", serial_body(1, SEGMENT / 4)), OP_OK);
    fill_up(filling);
    struct op move = {.kind = OP_MOVE, .queue = SLICE("q"), .count = COUNT, .fetch.target = queue_name(0)};
    assert_int_equal(rig_do(filling->rig, move).status, OP_DISK_FULL);
}

static void lease_many(struct filling *filling)
{
    put_many(filling);
    set(filling->rig, "retry_backoff", SLICE("1s"));
    struct op lease = {.kind = OP_LEASE, .queue = SLICE("q"), .count = AT_ONCE, .fetch.lease_ms = 5000};
    for (int i = 0; i < MANY / AT_ONCE; i++) assert_int_equal(rig_do(filling->rig, lease).found, AT_ONCE);
}

/* The leases lapse while the server is down, so the take has to store a back-off for most of them. */
static enum op_status take_behind_lapsed_leases(struct rig *rig)
{
    rig_crash(rig, false);
    rig_step_wall_clock(5500);
    assert_true(rig_start(rig));
    static struct op chain[2];
    chain[0] = (struct op){.kind = OP_TAKE, .flags = OP_CHAINED, .queue = SLICE("q")};
    chain[1] = (struct op){.kind = OP_COUNT, .queue = SLICE("q")};
    rig_send(rig, 0, chain, COUNT_OF(chain));
    rig_await(rig, 0);
    return chain[0].status;
}

static void a_transaction_behind_many_lapsed_leases(struct filling *filling)
{
    lease_many(filling);
    fill_up(filling);
    assert_int_equal(take_behind_lapsed_leases(filling->rig), OP_DISK_FULL);
}

static void the_end_of_a_session_with_many_open_reads(struct filling *filling)
{
    put_many(filling);
    set(filling->rig, "max_open_reads", SLICE("100000"));
    struct op open = {.kind = OP_OPEN, .queue = SLICE("q"), .count = AT_ONCE};
    for (int i = 0; i < MANY / AT_ONCE; i++) assert_int_equal(rig_do(filling->rig, open).found, AT_ONCE);
    fill_up(filling);
    assert_int_equal(rig_do(filling->rig, (struct op){.kind = OP_END_SESSION}).status, OP_OK);
}

static void without_a_full_disk_a_huge_transaction_is_served(void **state)
{
    (void)state;
    struct filling filling = {.rig = rig_create(1), .queues = 1};
    filling.rig->options.memory = 4 * (int64_t)SEGMENT;
    assert_true(rig_start(filling.rig));
    lease_many(&filling);
    assert_int_equal(take_behind_lapsed_leases(filling.rig), OP_EMPTY);
    rig_advance(filling.rig, 2000);
    assert_int_equal(move_many_at_once(filling.rig), OP_OK);
    rig_crash(filling.rig, true);
    assert_true(rig_start(filling.rig));
    drain_all(&filling);
    rig_destroy(filling.rig);
}

static void it_overruns_no_segment(void **state)
{
    struct filling filling = {.rig = rig_create(1), .queues = 1};
    struct rig *rig = filling.rig;
    rig->options.segment_size = SEGMENT / 2;
    rig->options.memory = 4 * (int64_t)SEGMENT;
    assert_true(rig_start(rig));
    ((struct scenario *)*state)->play(&filling);
    assert_false(rig->store->failed);
    drain_all(&filling);
    rig_destroy(rig);
}

#define CASE(test, how)                                                                                      \
    {                                                                                                        \
#how, test, .initial_state = &(struct scenario)                                                      \
        {                                                                                                    \
            how                                                                                              \
        }                                                                                                    \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(it_drains, with_many_queues),
        CASE(it_drains, with_dedupe_keys),
        CASE(it_drains, with_scattered_delays),
        CASE(it_drains, with_messages_that_expire_into_another_queue),
        CASE(it_drains_at_two_sizes, with_such_messages_in_a_list_that_is_popped_at_its_tail),
        CASE(it_drains, with_leases_that_lapse_into_another_queue),
        CASE(it_drains, with_a_backlog_that_is_redriven),
        CASE(it_drains_at_two_sizes, with_a_backlog_that_is_moved),
        CASE(it_drains_at_two_sizes, with_a_backlog_that_is_leased_and_never_confirmed),
        CASE(it_drains_at_two_sizes, with_such_a_backlog_that_only_leases_drain),
        CASE(it_overruns_no_segment, a_removal_of_very_many_by_their_body),
        CASE(it_overruns_no_segment, a_move_of_large_messages_out_of_memory),
        CASE(it_overruns_no_segment, a_huge_lease),
        CASE(it_overruns_no_segment, a_huge_transaction),
        CASE(it_overruns_no_segment, a_flush_of_very_many_queues),
        CASE(it_overruns_no_segment, a_transaction_behind_many_lapsed_leases),
        CASE(it_overruns_no_segment, the_end_of_a_session_with_many_open_reads),
        cmocka_unit_test(without_a_full_disk_a_huge_transaction_is_served),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
