/* Messages that are named by their first ids or locators: timed reads, restoring dead letters to their
 * places, the most urgent of several queues, and pauses that end by themselves. */
#include <stdio.h>

#include "queue/locator.h"
#include "queue/time_limit.h"
#include "store/requests.h"
#include "support/check.h"
#include "support/dice.h"
#include "support/seeds.h"

#define OPEN ((struct op){.kind = OP_OPEN, .queue = Q, .fetch.is_timed = true})
#define ONE(what, id) ((struct op){.kind = (what), .queue = Q, .one.first_id = (id)})

static struct op run_as(struct rig *rig, size_t client, struct op op)
{
    rig_send(rig, client, &op, 1);
    rig_await(rig, client);
    return op;
}

static int64_t open_next(struct rig *rig, size_t client)
{
    struct op op = run_as(rig, client, OPEN);
    assert_int_equal(op.status, OP_OK);
    return op.messages->receipt.first_id;
}

static struct op burial(int64_t id, int64_t priority)
{
    return (struct op){
        .kind = OP_ABORT_ONE, .queue = Q, .one = {.first_id = id, .priority = priority, .is_final = true}};
}

static struct op locate(struct rig *rig, const char *queue, int64_t id)
{
    uint64_t locator = locator_of(id, locator_tag(slice_of(queue)));
    return rig_do(rig, (struct op){.kind = OP_LOCATE, .one.locator = locator});
}

static void a_timed_read_is_its_connections_until_the_messages_time_limit(void **state)
{
    struct rig *rig = *state;
    char room[TIME_LIMIT_PACKED_MAX];
    put(rig, "q", "own", (struct draft_options){.attributes = time_limit_pack(room, 5)});
    put(rig, "q", "usual", PLAIN);
    int64_t own = open_next(rig, 1), usual = open_next(rig, 1);
    struct op extend = ONE(OP_EXTEND_ONE, own);
    extend.one.ms = 7000;
    struct op foreign[] = {extend, ONE(OP_CLOSE_ONE, own), ONE(OP_ABORT_ONE, own)};
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        assert_int_equal(run_as(rig, 2, foreign[i]).status, OP_NO_LEASE);
    assert_int_equal(run_as(rig, 2, ONE(OP_OPEN_ONE, own)).status, OP_CONFLICT);

    rig_advance(rig, 5000);
    assert_int_equal(run_as(rig, 1, extend).status, OP_OK);
    rig_advance(rig, 7000);
    assert_int_equal(run_as(rig, 2, OPEN).status, OP_EMPTY);
    rig_advance(rig, 1);
    assert_int_equal(run_as(rig, 2, OPEN).number, 5000);
    assert_int_equal(run_as(rig, 1, ONE(OP_CLOSE_ONE, own)).status, OP_NO_LEASE);
    assert_int_equal(run_as(rig, 2, ONE(OP_CLOSE_ONE, own)).status, OP_OK);
    rig_advance(rig, 18000); /* The queue's lease of 30 s. */
    assert_int_equal(open_next(rig, 2), usual);
}

static void timed_reads_that_have_lapsed_do_not_count_towards_the_limit(void **state)
{
    struct rig *rig = *state;
    put_many(rig, TIMED_READS_MAX + 500, NULL);
    struct op all = OPEN;
    all.count = OP_COUNT_MAX;
    for (int round = 0; round < 2; round++) {
        uint32_t opened = 0;
        struct op op;
        while ((op = run_as(rig, 1, all)).status == OP_OK) opened += op.found;
        assert_int_equal(op.status, OP_TOO_MANY_OPEN);
        assert_int_equal(opened, TIMED_READS_MAX);
        rig_advance(rig, 30001);
    }
}

/* Half are settled in a scattered order in each round. The rest lapse, and are pruned by the next. */
static void each_of_many_timed_reads_is_found_until_it_is_settled(void **state)
{
    enum { MOST = 64000, LEFT = 125, PRIME = 40507 };
    static int64_t ids[MOST];
    static struct op closes[MOST / 2];
    struct rig *rig = *state;
    put_many(rig, MOST, NULL);
    struct op all = OPEN;
    all.count = OP_COUNT_MAX;
    for (uint32_t count = MOST; count > LEFT; count /= 2) {
        for (uint32_t opened = 0; opened < count;) {
            struct op op = run_as(rig, 1, all);
            assert_int_equal(op.status, OP_OK);
            for (uint32_t i = 0; i < op.found; i++) ids[opened++] = op.messages[i].receipt.first_id;
        }
        for (uint32_t i = 0; i < count / 2; i++) closes[i] = ONE(OP_CLOSE_ONE, ids[i * PRIME % count]);
        rig_send(rig, 1, closes, count / 2);
        rig_await(rig, 1);
        for (uint32_t i = 0; i < count / 2; i++) assert_int_equal(closes[i].status, OP_OK);
        assert_int_equal(stats_of(rig, "q").leased, count / 2);
        if (count / 2 > LEFT) rig_advance(rig, 30001);
    }
    assert_int_equal(run_as(rig, 1, (struct op){.kind = OP_END_SESSION}).status, OP_OK);
    assert_int_equal(ready_in(rig, "q"), LEFT);
}

static void a_restored_message_goes_before_those_that_were_put_after_it(void **state)
{
    struct rig *rig = *state;
    for (int i = 0; i < 4; i++) put(rig, "q", "job", PLAIN);
    int64_t ids[] = {open_next(rig, 1), open_next(rig, 1), open_next(rig, 1)};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_int_equal(run_as(rig, 1, burial(ids[i], 0)).status, OP_OK);
    for (size_t i = COUNT_OF(ids); i-- > 1;)
        assert_int_equal(rig_do(rig, ONE(OP_MAKE_READY, ids[i])).number, 1);
    assert_int_equal(open_next(rig, 1), ids[1]);
    assert_int_equal(open_next(rig, 1), ids[2]);
}

static void a_message_is_restored_into_a_page_that_its_chain_has_just_emptied(void **state)
{
    struct rig *rig = *state;
    put(rig, "q", "job", PLAIN);
    int64_t id = open_next(rig, 1);
    struct op chain[] = {burial(id, 0), ONE(OP_MAKE_READY, id), OPEN};
    chain[0].flags = chain[1].flags = OP_CHAINED;
    rig_send(rig, 1, chain, COUNT_OF(chain));
    rig_await(rig, 1);
    assert_slice_equal(chain[2].messages->body, "job");
    restart(rig);
    assert_int_equal(open_next(rig, 1), id);
}

/* The first restore frees that page, and the second must not look at it. */
static void several_are_restored_after_their_chain_has_emptied_their_page(void **state)
{
    struct rig *rig = *state;
    for (int i = 0; i < 2; i++) put(rig, "q", "job", PLAIN);
    int64_t first = open_next(rig, 1), second = open_next(rig, 1);
    struct op chain[] = {
        burial(second, 0), burial(first, 0), {.kind = OP_MAKE_READY, .queue = Q, .one.most = 2}};
    chain[0].flags = chain[1].flags = OP_CHAINED;
    rig_send(rig, 1, chain, COUNT_OF(chain));
    rig_await(rig, 1);
    assert_int_equal(chain[2].number, 2);
    assert_int_equal(open_next(rig, 1), first);
    assert_int_equal(open_next(rig, 1), second);
}

static void a_restored_message_gets_one_more_delivery_than_its_limit(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "max_deliveries", "1");
    put(rig, "q", "job", PLAIN);
    for (uint32_t delivery = 1; delivery <= 3; delivery++) {
        struct op op = run_as(rig, 1, OPEN);
        assert_int_equal(op.found, 1);
        assert_int_equal(op.messages->receipt.delivery, delivery);
        int64_t id = op.messages->receipt.id;
        assert_int_equal(run_as(rig, 1, ONE(OP_ABORT_ONE, id)).status, OP_OK);
        assert_int_equal(locate(rig, "q", id).messages->state, MESSAGE_DEAD);
        assert_int_equal(rig_do(rig, ONE(OP_MAKE_READY, id)).number, 1);
    }
}

static void a_message_without_a_journal_keeps_its_first_id_when_restored(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "journal", "false");
    set(rig, "q-dead", "journal", "false");
    put(rig, "q", "job", PLAIN);
    int64_t id = open_next(rig, 1);
    assert_int_equal(run_as(rig, 1, burial(id, 0)).status, OP_OK);
    assert_slice_equal(run_as(rig, 1, ONE(OP_OPEN_ONE, id)).messages->body, "job");
    assert_int_equal(run_as(rig, 1, ONE(OP_CLOSE_ONE, id)).status, OP_OK);
    assert_int_equal(locate(rig, "q", id).status, OP_NO_MESSAGE);
}

/* Finding each takes a pass over the queue's pages. */
static void a_request_overtakes_the_readying_of_some_of_a_long_queues_delayed_messages(void **state)
{
    enum { SOME = 500 };
    struct rig *rig = *state;
    put_many(rig, 100000, &(struct draft_options){.delay = HOUR_MS});
    struct op make_ready = {.kind = OP_MAKE_READY, .queue = Q, .one.most = 1};
    assert_int_equal(rig_do(rig, make_ready).number, 1); /* So that the next has no page to read. */
    make_ready.one.most = SOME;
    rig_send(rig, 1, &make_ready, 1);
    assert_in_range(ready_in(rig, "q"), 1, SOME);
    rig_await(rig, 1);
    assert_int_equal(ready_in(rig, "q"), 1 + SOME);
}

/* A read in each page makes its alarm earlier than any delay, so all must be searched. */
static void a_request_overtakes_the_search_for_the_delay_that_ends_first(void **state)
{
    enum { PAGE = 512, PAGES = 125 };
    struct rig *rig = *state;
    put_many(rig, PAGES * PAGE, &(struct draft_options){.delay = HOUR_MS});
    struct op peek = {.kind = OP_PEEK_DELAYED, .queue = Q};
    int64_t first = rig_do(rig, peek).messages->receipt.id, last = first + PAGES * PAGE - 1;
    for (int64_t id = first; id < last; id += PAGE)
        assert_int_equal(run_as(rig, 2, ONE(OP_OPEN_ONE, id)).status, OP_OK);
    struct op make_ready = {.kind = OP_MAKE_READY, .queue = Q, .one.most = 1};
    rig_send(rig, 1, &make_ready, 1);
    assert_int_equal(ready_in(rig, "q"), 0);
    rig_await(rig, 1);
    assert_int_equal(open_next(rig, 1), first + 1);

    /* What the search has noted of a page must not hide a shorter delay that begins there later. */
    struct op sooner = {.kind = OP_RESCHEDULE,
                        .queue = Q,
                        .reschedule = {.id = last, .delay = HOUR_MS / 2, .sets_time = true}};
    assert_int_equal(rig_do(rig, sooner).status, OP_OK);
    assert_int_equal(rig_do(rig, peek).messages->receipt.id, last);
}

static void the_most_urgent_message_comes_from_a_queue_that_may_deliver(void **state)
{
    struct rig *rig = *state;
    const struct slice others[] = {SLICE("missing"), SLICE("paused"), SLICE("capped"), SLICE("b")};
    struct op op = OPEN;
    op.fetch.most_urgent = true;
    op.fetch.others = others;
    op.fetch.other_count = COUNT_OF(others);
    set(rig, "capped", "max_leased", "1");
    put(rig, "b", "third", PLAIN);
    put(rig, "q", "fourth", PLAIN);
    put(rig, "b", "second", (struct draft_options){.priority = 1, .group = SLICE("g")});
    put(rig, "b", "behind its group", (struct draft_options){.priority = 1, .group = SLICE("g")});
    put(rig, "capped", "first", (struct draft_options){.priority = 2});
    put(rig, "capped", "over the cap", (struct draft_options){.priority = 2});
    put(rig, "paused", "last", (struct draft_options){.priority = 3});
    rig_do(rig, (struct op){.kind = OP_PAUSE, .queue = SLICE("paused"), .one.ms = 1000});
    const char *const order[] = {"first", "second", "third", "fourth"};
    for (size_t i = 0; i < COUNT_OF(order); i++) assert_slice_equal(rig_do(rig, op).messages->body, order[i]);

    op.fetch.wait = HOUR_MS;
    rig_send(rig, 1, &op, 1);
    rig_advance(rig, 1000);
    assert_true(rig->clients[1].out);
    rig_advance(rig, 1);
    assert_served(rig, 1, &op, "last");
}

static void a_pause_holds_from_before_its_queue_exists_until_it_is_lifted(void **state)
{
    struct rig *rig = *state;
    struct op pause = {.kind = OP_PAUSE, .queue = Q, .one.ms = DAY_MS}, waiting;
    assert_int_equal(rig_do(rig, pause).status, OP_OK);
    put(rig, "q", "job", PLAIN);
    begin_waiting(rig, 1, &waiting, OP_TAKE);
    pause.one.ms = 0;
    assert_int_equal(rig_do(rig, pause).status, OP_OK);
    assert_served(rig, 1, &waiting, "job");
}

/* Three starts, each two laps after the one before, and queues that share a tag. */
static void a_locator_finds_its_message_in_any_lap(void **state)
{
    struct rig *rig = *state;
    char names[2][16] = {"q"};
    for (int n = 0; !names[1][0] || locator_tag(slice_of(names[1])) != locator_tag(Q); n++)
        snprintf(names[1], sizeof names[1], "q%d", n);
    int64_t ids[6];
    for (uint32_t i = 0; i < COUNT_OF(ids); i++) {
        struct draft draft = {.body = serial_body(i + 1, 20)};
        rig_do(rig, (struct op){
                        .kind = OP_PUT, .queue = slice_of(names[i % 2]), .count = 1, .put.drafts = &draft});
        ids[i] = draft.id;
        if (i % 2 == 0) continue;
        rig_step_wall_clock(200 * DAY_MS);
        restart(rig);
    }
    assert_true((uint64_t)ids[4] / LOCATOR_LAP > (uint64_t)ids[2] / LOCATOR_LAP + 1);
    assert_int_equal(run_as(rig, 1, ONE(OP_OPEN_ONE, ids[2])).status, OP_OK);
    assert_int_equal(run_as(rig, 1, burial(ids[2], 0)).status, OP_OK);
    for (uint32_t i = 0; i < COUNT_OF(ids); i++) {
        struct op op = locate(rig, names[i % 2], ids[i]);
        assert_int_equal(op.found, 1);
        assert_int_equal(body_serial(op.messages->body), i + 1);
        assert_slice_equal(op.messages->source, names[i % 2]);
        assert_int_equal(op.messages->state, i == 2 ? MESSAGE_DEAD : MESSAGE_READY);
        assert_int_equal(locate(rig, "other", ids[i]).status, OP_NO_MESSAGE);
    }
}

/* A long queue whose messages die and come back in any order, so that its pages fill, split and get gaps
 * while checkpoints list them. The reference model's queues are too short for that. */

enum { JOBS = 6000, MOST_AT_ONCE = 400, DEFAULT_ROUNDS = 150 };

struct crowd {
    struct rig *rig;
    struct dice dice;
    uint32_t count;
    struct job {
        int64_t id, priority;
        bool is_dead, is_gone;
    } jobs[JOBS];
};

static void add_jobs(struct crowd *crowd, uint32_t count)
{
    for (; count-- > 0 && crowd->count < JOBS; crowd->count++) {
        struct draft draft = {.body = serial_body(crowd->count + 1, 30)};
        struct op op = {.kind = OP_PUT, .queue = Q, .count = 1, .put.drafts = &draft};
        assert_int_equal(rig_do(crowd->rig, op).status, OP_OK);
        crowd->jobs[crowd->count].id = draft.id;
    }
}

/* Takes jobs from one stretch of the queue, in a random order or from either end. */
static void change_some(struct crowd *crowd)
{
    struct dice *dice = &crowd->dice;
    uint32_t width = 1 + dice_roll(dice, 3 * MOST_AT_ONCE), start = dice_roll(dice, crowd->count);
    uint32_t order = dice_roll(dice, 3), most = MIN(width, MOST_AT_ONCE);
    bool buries = dice_one_in(dice, 2);
    struct op ops[2 * MOST_AT_ONCE];
    size_t count = 0;
    for (uint32_t i = 0; i < most; i++) {
        uint32_t offset = order == 0 ? i : order == 1 ? most - i : dice_roll(dice, width);
        struct job *job = &crowd->jobs[(start + offset) % crowd->count];
        if (job->is_gone || job->is_dead == buries) continue;
        if ((job->is_gone = dice_one_in(dice, 100))) {
            ops[count++] = ONE(OP_CLOSE_ONE, job->id);
        } else if ((job->is_dead = buries)) {
            job->priority = dice_one_in(dice, 10) ? (int64_t)dice_roll(dice, 3) - 1 : 0;
            ops[count++] = ONE(OP_OPEN_ONE, job->id);
            ops[count++] = burial(job->id, job->priority);
        } else {
            ops[count++] = ONE(OP_MAKE_READY, job->id);
        }
    }
    if (count == 0) return;
    rig_send(crowd->rig, 1, ops, count);
    rig_await(crowd->rig, 1);
    for (size_t i = 0; i < count; i++) assert_int_equal(ops[i].status, OP_OK);
}

static void restore_all(struct crowd *crowd)
{
    int64_t dead = 0;
    for (struct job *job = crowd->jobs; job < crowd->jobs + crowd->count; job++) {
        dead += job->is_dead && !job->is_gone;
        job->is_dead = false;
    }
    struct op all = {.kind = OP_MAKE_READY, .queue = Q, .one.most = JOBS};
    assert_int_equal(rig_do(crowd->rig, all).number, dead);
}

static void check_crowd(struct crowd *crowd)
{
    struct queue_stats expected = {0}, stats = stats_of(crowd->rig, "q");
    struct op browse = rig_do(crowd->rig, (struct op){.kind = OP_BROWSE, .queue = Q, .count = JOBS});
    for (uint32_t i = 0; i < crowd->count; i++) {
        const struct job *job = &crowd->jobs[i];
        expected.dead += job->is_dead && !job->is_gone;
        if (job->is_dead || job->is_gone) continue;
        assert_true(expected.ready < browse.found);
        const struct message *message = &browse.messages[expected.ready++];
        assert_int_equal(message->receipt.id, job->id);
        assert_int_equal(message->priority, job->priority);
        assert_int_equal(body_serial(message->body), i + 1);
        expected.urgent += job->priority > 0;
    }
    assert_int_equal(browse.found, expected.ready);
    assert_int_equal(stats.ready, expected.ready);
    assert_int_equal(stats.dead, expected.dead);
    assert_int_equal(stats.urgent, expected.urgent);
}

static void check_order_of_delivery(struct crowd *crowd)
{
    for (int64_t priority = 1; priority >= -1; priority--)
        for (const struct job *job = crowd->jobs; job < crowd->jobs + crowd->count; job++)
            if (!job->is_dead && !job->is_gone && job->priority == priority)
                assert_int_equal(open_next(crowd->rig, 2), job->id);
    assert_int_equal(run_as(crowd->rig, 2, (struct op){.kind = OP_END_SESSION}).status, OP_OK);
}

static void restored_messages_keep_their_places_through_checkpoints_and_power_cuts(void **state)
{
    static struct crowd crowd;
    crowd = (struct crowd){.rig = *state, .dice.seed = 1};
    int64_t checkpoints = 0;
    add_jobs(&crowd, JOBS / 2);
    for (int64_t round = number_from_environment("SAKER_ROUNDS", DEFAULT_ROUNDS); round > 0; round--) {
        for (uint32_t changes = 1 + dice_roll(&crowd.dice, 6); changes > 0; changes--) change_some(&crowd);
        add_jobs(&crowd, dice_roll(&crowd.dice, 30));
        if (dice_one_in(&crowd.dice, 25)) restore_all(&crowd);
        if (dice_one_in(&crowd.dice, 30)) check_order_of_delivery(&crowd);
        if (!dice_one_in(&crowd.dice, 2)) continue;
        checkpoints += rig_totals(crowd.rig).checkpoints;
        restart(crowd.rig);
        check_crowd(&crowd);
    }
    check_order_of_delivery(&crowd);
    assert_true(checkpoints > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_timed_read_is_its_connections_until_the_messages_time_limit),
        TEST(timed_reads_that_have_lapsed_do_not_count_towards_the_limit),
        TEST(each_of_many_timed_reads_is_found_until_it_is_settled),
        TEST(a_restored_message_goes_before_those_that_were_put_after_it),
        TEST(a_message_is_restored_into_a_page_that_its_chain_has_just_emptied),
        TEST(several_are_restored_after_their_chain_has_emptied_their_page),
        TEST(a_restored_message_gets_one_more_delivery_than_its_limit),
        TEST(a_message_without_a_journal_keeps_its_first_id_when_restored),
        TEST(a_request_overtakes_the_readying_of_some_of_a_long_queues_delayed_messages),
        TEST(a_request_overtakes_the_search_for_the_delay_that_ends_first),
        TEST(the_most_urgent_message_comes_from_a_queue_that_may_deliver),
        TEST(a_pause_holds_from_before_its_queue_exists_until_it_is_lifted),
        TEST(a_locator_finds_its_message_in_any_lap),
        TEST(restored_messages_keep_their_places_through_checkpoints_and_power_cuts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
