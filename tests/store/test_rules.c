/* The rules that the reference model leaves out: waiting, settings, and the order in which things settle. */
#include <stdio.h>

#include "store/requests.h"
#include "support/check.h"

static bool exists(struct rig *rig, const char *queue)
{
    return rig_do(rig, (struct op){.kind = OP_STATS, .queue = slice_of(queue)}).status == OP_OK;
}

static void waiters_are_served_in_order_and_a_peek_uses_up_nothing(void **state)
{
    struct rig *rig = *state;
    struct op peek, first, second;
    begin_waiting(rig, 1, &peek, OP_PEEK);
    begin_waiting(rig, 2, &first, OP_TAKE);
    begin_waiting(rig, 3, &second, OP_TAKE);
    put(rig, "q", "a", PLAIN);
    assert_served(rig, 1, &peek, "a");
    assert_served(rig, 2, &first, "a");
    assert_true(rig->clients[3].out);
    rig_advance(rig, HOUR_MS + 1);
    assert_served(rig, 3, &second, NULL);
}

static bool hung_up(const struct batch *batch)
{
    return batch != NULL;
}

static void a_waiter_that_has_hung_up_is_given_nothing(void **state)
{
    struct rig *rig = *state;
    struct op told, unnoticed;
    begin_waiting(rig, 1, &told, OP_TAKE);
    begin_waiting(rig, 2, &unnoticed, OP_TAKE);
    store_stop_waiting(rig->store, &rig->clients[1].batch);
    assert_served(rig, 1, &told, NULL);
    rig->clients[2].batch.is_abandoned = hung_up;
    put(rig, "q", "a", PLAIN);
    assert_served(rig, 2, &unnoticed, NULL);
    assert_int_equal(expect(rig, OP_TAKE, "q", "a").receipt.delivery, 1);
}

static void a_waiter_wakes_when_a_cold_message_falls_due(void **state)
{
    struct rig *rig = *state;
    struct op waiter;
    put_many(rig, 5000, &(struct draft_options){.delay = DAY_MS});
    put(rig, "q", "soon", (struct draft_options){.delay = 5000});
    put_many(rig, 5000, &(struct draft_options){.delay = DAY_MS});
    restart(rig);
    begin_waiting(rig, 1, &waiter, OP_TAKE);
    rig_advance(rig, 5000);
    assert_true(rig->clients[1].out);
    rig_advance(rig, 1);
    assert_served(rig, 1, &waiter, "soon");
}

static void waiting_on_unknown_names_leaves_nothing_behind(void **state)
{
    struct rig *rig = *state;
    struct rulebook *book = rulebook_create();
    book->limits.queues = 2;
    assert_true(store_set_rulebook(rig->store, book));
    for (int i = 0; i < 100; i++) {
        char name[16];
        snprintf(name, sizeof name, "n%d", i);
        assert_int_equal(
            rig_do(rig, (struct op){.kind = OP_TAKE, .queue = slice_of(name), .fetch.wait = 2}).status,
            OP_EMPTY);
    }
    assert_int_equal(rig_totals(rig).queues, 0);
    assert_int_equal(rig_totals(rig).commits, 0);
    put(rig, "a", "1", PLAIN);
    put(rig, "b", "1", PLAIN);
    assert_int_equal(rig_put(rig, "c", SLICE("1")), OP_LIMIT);
}

static void no_message_is_handed_out_before_its_put_is_synced(void **state)
{
    struct rig *rig = *state;
    struct op waiter;
    put(rig, "other", "a", PLAIN);
    begin_waiting(rig, 1, &waiter, OP_OPEN);
    rig->sim->fail_at = rig->sim->calls + 2;
    assert_int_equal(rig_put(rig, "q", SLICE("a")), OP_UNAVAILABLE);
    rig_run_until_idle(rig);
    assert_int_equal(waiter.status, OP_UNAVAILABLE);
}

static void an_open_read_of_a_synced_message_writes_nothing(void **state)
{
    struct rig *rig = *state;
    put(rig, "q", "a", PLAIN);
    int64_t commits = rig_totals(rig).commits;
    expect(rig, OP_OPEN, "q", "a");
    assert_int_equal(rig_totals(rig).commits, commits);
}

static void an_open_read_of_a_synced_message_waits_for_no_other_change(void **state)
{
    struct rig *rig = *state;
    put(rig, "q", "a", PLAIN);
    struct draft draft = {.body = SLICE("b")};
    struct op unsynced = {.kind = OP_PUT, .queue = SLICE("other"), .count = 1, .put.drafts = &draft};
    rig->sim->fail_at = rig->sim->calls + 2;
    rig_send(rig, 1, &unsynced, 1);
    expect(rig, OP_OPEN, "q", "a");
    rig_await(rig, 1);
    assert_int_equal(unsynced.status, OP_UNAVAILABLE);
}

static void a_stuck_group_holds_up_no_other(void **state)
{
    struct rig *rig = *state;
    put(rig, "q", "first", (struct draft_options){.group = SLICE("stuck")});
    put_many(rig, 20000, &(struct draft_options){.group = SLICE("stuck")});
    put(rig, "q", "free", PLAIN);
    put(rig, "q", "free too", (struct draft_options){.group = SLICE("other")});
    struct receipt held = expect(rig, OP_LEASE, "q", "first").receipt;
    expect(rig, OP_TAKE, "q", "free");
    restart(rig);
    expect(rig, OP_TAKE, "q", "free too");
    expect(rig, OP_TAKE, "q", NULL);
    assert_int_equal(settle(rig, OP_CONFIRM, held), OP_OK);
    expect(rig, OP_LEASE, "q", "many");
    expect(rig, OP_LEASE, "q", NULL);
}

static void a_stuck_group_gives_what_was_not_discarded(void **state)
{
    struct rig *rig = *state;
    struct draft_options stuck = {.group = SLICE("stuck")};
    set(rig, "q", "max_items", "700");
    set(rig, "q", "discard_old_when_full", "on");
    put(rig, "q", "first", stuck);
    struct receipt held = expect(rig, OP_LEASE, "q", "first").receipt;
    for (int round = 0; round < 40; round++) {
        put_many(rig, 500, &stuck);
        expect(rig, OP_LEASE, "q", NULL);
    }
    assert_int_equal(settle(rig, OP_CONFIRM, held), OP_OK);
    for (int i = 0; i < 700; i++) expect(rig, OP_TAKE, "q", "many");
    expect(rig, OP_TAKE, "q", NULL);
}

static void a_step_of_the_wall_clock_moves_no_deadline(void **state)
{
    struct rig *rig = *state;
    for (int64_t step = -HOUR_MS; step <= HOUR_MS; step += 2 * HOUR_MS) {
        put(rig, "q", "a", (struct draft_options){.delay = 5000});
        rig_step_wall_clock(step);
        rig_advance(rig, 2000);
        expect(rig, OP_TAKE, "q", NULL);
        restart(rig);
        rig_advance(rig, 3000);
        expect(rig, OP_TAKE, "q", NULL);
        rig_advance(rig, 1);
        expect(rig, OP_TAKE, "q", "a");
    }
}

static void a_target_that_is_full_or_missing_takes_an_expired_message(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "move_expired_to", "old");
    set(rig, "old", "max_items", "1");
    put(rig, "old", "filler", PLAIN);
    put(rig, "q", "a", (struct draft_options){.ttl = 10});
    rig_advance(rig, 3000);
    expect(rig, OP_TAKE, "old", "filler");
    assert_slice_equal(expect(rig, OP_TAKE, "old", "a").source, "q");
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_DELETE, .queue = SLICE("old")}).status, OP_OK);
    put(rig, "q", "b", (struct draft_options){.ttl = 10});
    rig_advance(rig, 3000);
    assert_slice_equal(expect(rig, OP_TAKE, "old", "b").source, "q");
}

static void an_alias_stores_every_copy_or_none(void **state)
{
    struct rig *rig = *state;
    set(rig, "both", "alias_for", "a, b");
    set(rig, "a+", "subscribe_to", "a");
    set(rig, "a", "fanout_only", "yes");
    set(rig, "b", "max_items", "1");
    restart(rig);
    put(rig, "both", "1", PLAIN);
    assert_int_equal(rig_put(rig, "both", SLICE("2")), OP_FULL);
    expect(rig, OP_TAKE, "a+", "1");
    expect(rig, OP_TAKE, "b", "1");
    expect(rig, OP_TAKE, "a+", NULL);
    expect(rig, OP_TAKE, "a", NULL);
    expect(rig, OP_TAKE, "both", NULL);
}

static struct rulebook *layered_rulebook(void)
{
    struct rulebook *book = rulebook_create();
    struct error error;
    const struct setting *lease = setting_find(SLICE("lease"), &error);
    assert_true(settings_set(&book->defaults, lease, SLICE("1s"), &error));
    assert_true(settings_set(rulebook_add(book, SLICE("p")), lease, SLICE("2s"), &error));
    assert_true(settings_set(rulebook_add(book, SLICE("p+own")), lease, SLICE("3s"), &error));
    return book;
}

static void assert_lease(struct rig *rig, const char *queue, const char *ms)
{
    struct op op = rig_do(
        rig, (struct op){.kind = OP_CONFIGURE, .flags = OP_CREATE | OP_SUBSCRIBE, .queue = slice_of(queue)});
    assert_slice_equal(op.settings[setting_row(offsetof(struct settings, lease)) - setting_table].value, ms);
}

static void settings_overlay_from_built_in_to_api(void **state)
{
    struct rig *rig = *state;
    assert_lease(rig, "q", "30000");
    assert_true(store_set_rulebook(rig->store, layered_rulebook()));
    assert_lease(rig, "q", "1000");
    assert_lease(rig, "p+child", "2000");
    assert_lease(rig, "p+own", "3000");
    set(rig, "p+own", "LEASE", "4s");
    assert_int_equal(configure(rig, "p+own", "lease", "soon"), OP_INVALID);
    assert_int_equal(configure(rig, "p+own", "leas", "5s"), OP_INVALID);
    rig->make_rulebook = layered_rulebook;
    restart(rig);
    assert_lease(rig, "p+own", "4000");
    set(rig, "p+own", "lease", NULL);
    assert_lease(rig, "p+own", "3000");
}

static void an_idle_queue_expires_only_when_empty_and_unused(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "max_queue_age", "10s");
    put(rig, "q", "a", PLAIN);
    expect(rig, OP_OPEN, "q", "a");
    rig_advance(rig, 30000);
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_CLOSE, .queue = Q}).status, OP_OK);
    rig_advance(rig, 9000);
    assert_true(exists(rig, "q"));
    rig_advance(rig, 1100);
    restart(rig);
    assert_false(exists(rig, "q"));
}

static void a_close_meant_for_a_lapsed_read_confirms_no_other(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "open_read_timeout", "1s");
    put(rig, "q", "a", PLAIN);
    expect(rig, OP_OPEN, "q", "a");
    rig_advance(rig, 1001);
    assert_int_equal(expect(rig, OP_OPEN, "q", "a").receipt.delivery, 2);
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_CLOSE, .queue = Q}).status, OP_OK);
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_END_SESSION}).status, OP_OK);
    expect(rig, OP_TAKE, "q", "a");
}

static void a_receipt_from_memory_names_nothing_after_a_restart(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "journal", "off");
    put(rig, "q", "old", PLAIN);
    struct receipt old = expect(rig, OP_LEASE, "q", "old").receipt;
    restart(rig);
    put(rig, "q", "new", PLAIN);
    expect(rig, OP_LEASE, "q", "new");
    assert_int_equal(settle(rig, OP_CONFIRM, old), OP_NO_MESSAGE);
}

static void a_cold_read_holds_up_no_other_queue(void **state)
{
    struct rig *rig = *state;
    put_many(rig, 20000, NULL);
    put(rig, "warm", "a", PLAIN);
    rig_run_until_idle(rig);
    rig_close(rig);
    assert_true(rig_start(rig));
    rig_run_until_idle(rig);
    struct op cold = {.kind = OP_TAKE, .queue = Q}, other = {.kind = OP_COUNT, .queue = SLICE("warm")};
    rig_send(rig, 1, &cold, 1);
    rig_send(rig, 2, &other, 1);
    while (other.number == 0) assert_true(saker_sim_step(rig->runtime));
    bool overtaken = cold.found == 0;
    assert_served(rig, 1, &cold, "many");
    assert_true(overtaken);
}

static void stats_count_the_messages_that_are_indexed_in_memory(void **state)
{
    struct rig *rig = *state;
    for (int round = 0; round < 2; round++) {
        put_many(rig, 20000, NULL);
        if (round) restart(rig);
        assert_in_range(stats_of(rig, "q").memory_items, 1, 19000);
        assert_int_equal(stats_of(rig, "q").memory_bytes,
                         stats_of(rig, "q").memory_items * (int64_t)strlen("many"));
        assert_int_equal(rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q, .count = 3000}).found, 3000);
        assert_int_equal(rig_do(rig, (struct op){.kind = OP_FLUSH, .queue = Q}).number, 17000);
        assert_int_equal(stats_of(rig, "q").memory_items, 0);
    }
}

static void a_list_that_was_empty_at_a_checkpoint_keeps_its_direction(void **state)
{
    struct rig *rig = *state;
    struct draft drafts[] = {{.body = SLICE("a")}, {.body = SLICE("b")}, {.body = SLICE("c")}};
    struct op push = {
        .kind = OP_PUT, .flags = OP_TRANSIENT, .queue = Q, .count = 1, .put = {drafts, END_LEFT}};
    struct op first, second;
    begin_waiting(rig, 1, &first, OP_TAKE);
    begin_waiting(rig, 2, &second, OP_TAKE);
    assert_int_equal(rig_do(rig, push).status, OP_OK);
    pass_a_checkpoint(rig);
    push.count = COUNT_OF(drafts);
    assert_int_equal(rig_do(rig, push).status, OP_OK);
    assert_served(rig, 2, &second, "a");
    restart(rig);
    assert_slice_equal(rig_do(rig, (struct op){.kind = OP_RANGE, .queue = Q}).messages[0].body, "c");
}

static void merged_takes_wait_for_a_cold_page_rather_than_read_it(void **state)
{
    struct rig *rig = *state;
    static struct draft empty[3000];
    static struct op takes[COUNT_OF(empty)];
    rig_do(rig, (struct op){.kind = OP_PUT, .queue = Q, .count = COUNT_OF(empty), .put.drafts = empty});
    restart_from_a_checkpoint(rig);
    expect(rig, OP_TAKE, "q", ""); /* So that no run of takes ends with a page. */
    for (size_t i = 0; i < COUNT_OF(takes); i++) takes[i] = (struct op){.kind = OP_TAKE, .queue = Q};
    rig_run_until_idle(rig);
    rig_send(rig, 1, takes, COUNT_OF(takes));
    for (const struct batch *batch = &rig->clients[1].batch; batch->done < batch->count;) {
        int64_t done = batch->done, calls = rig->sim->calls;
        assert_true(saker_sim_step(rig->runtime));
        assert_false(batch->done > done && rig->sim->calls > calls);
    }
    rig_await(rig, 1);
    assert_int_equal(rig_totals(rig).hits, COUNT_OF(empty));
}

static void a_waiter_on_two_queues_misses_neither_during_a_cold_read(void **state)
{
    struct rig *rig = *state;
    put(rig, "q", "cold", (struct draft_options){.delay = 5000});
    put(rig, "b", "due", (struct draft_options){.delay = 5000});
    restart(rig);
    struct op first, both = {.kind = OP_TAKE,
                             .queue = Q,
                             .fetch = {.wait = HOUR_MS, .others = &SLICE("b"), .other_count = 1}};
    begin_waiting(rig, 1, &first, OP_TAKE);
    rig_send(rig, 2, &both, 1);
    rig_advance(rig, 5001);
    assert_served(rig, 1, &first, "cold");
    assert_served(rig, 2, &both, "due");
}

static void a_waiting_move_wakes_when_its_target_must_be_read(void **state)
{
    struct rig *rig = *state;
    set(rig, "target", "max_items", "1");
    set(rig, "target", "discard_old_when_full", "on");
    put(rig, "target", "old", PLAIN);
    restart_from_a_checkpoint(rig);
    struct op move = {.kind = OP_MOVE, .queue = Q, .fetch = {.wait = HOUR_MS, .target = SLICE("target")}};
    rig_send(rig, 1, &move, 1);
    rig_run_until_idle(rig);
    put(rig, "q", "new", PLAIN);
    assert_served(rig, 1, &move, "new");
}

static void a_late_close_does_not_confirm_a_message_that_is_on_offer(void **state)
{
    struct rig *rig = *state;
    static struct op waiter; /* It is still out at the teardown. */
    set(rig, "q", "open_read_timeout", "1s");
    put(rig, "q", "a", PLAIN);
    expect(rig, OP_OPEN, "q", "a");
    rig->clients[1].batch.distant = true;
    begin_waiting(rig, 1, &waiter, OP_TAKE);
    rig_advance(rig, 1001);
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_CLOSE, .queue = Q}).status, OP_OK);
    assert_int_equal(stats_of(rig, "q").leased, 1);
}

static void a_stage_at_its_limit_delays_a_read_but_leaves_the_actor_free(void **state)
{
    struct rig *rig = *state;
    const char *names[] = {"a", "b", "c"};
    struct op takes[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(rig_put(rig, names[i], serial_body(1, 50000)), OP_OK);
    restart(rig);
    saker_stage_set_limits(saker_stage_find(rig->runtime, "read"),
                           &(saker_stage_limits){.concurrency = 1, .queue_limit = 1});
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        takes[i] = (struct op){.kind = OP_TAKE, .queue = slice_of(names[i])};
        rig_send(rig, i, &takes[i], 1);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        rig_await(rig, i);
        assert_int_equal(takes[i].found, 1);
    }
}

static void a_duplicate_is_not_acknowledged_before_its_original_is_synced(void **state)
{
    struct rig *rig = *state;
    set(rig, "both", "alias_for", "q");
    set(rig, "both", "journal", "off");
    struct draft_options keyed = {.dedupe_key = SLICE("k")};
    struct draft drafts[] = {{.body = SLICE("a"), .options = &keyed},
                             {.body = SLICE("a"), .options = &keyed}};
    struct op ops[COUNT_OF(drafts)];
    rig_run_until_idle(rig);
    rig->sim->fail_at = rig->sim->calls + 2;
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        ops[i] = (struct op){.kind = OP_PUT, .queue = SLICE("both"), .count = 1, .put.drafts = &drafts[i]};
        rig_send(rig, 1 + i, &ops[i], 1);
    }
    rig_run_until_idle(rig);
    assert_true(drafts[1].duplicate);
    assert_int_equal(ops[1].status, OP_UNAVAILABLE);
}

static void a_queue_emptied_by_dead_lettering_still_expires(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "max_queue_age", "10s");
    set(rig, "q", "max_deliveries", "1");
    set(rig, "q", "dead_letter_queue", "dead");
    put(rig, "q", "a", PLAIN);
    struct receipt held = expect(rig, OP_LEASE, "q", "a").receipt;
    rig_advance(rig, 500);
    assert_int_equal(settle(rig, OP_RELEASE, held), OP_OK);
    rig_advance(rig, 11000);
    assert_false(exists(rig, "q"));
}

static void pipelined_requests_each_get_their_own_result(void **state)
{
    struct rig *rig = *state;
    enum { PUTS = 200, OVERSIZED = 70 };
    set(rig, "q", "max_item_size", "4");
    struct draft drafts[PUTS];
    struct op ops[PUTS];
    for (size_t i = 0; i < PUTS; i++) {
        drafts[i] = (struct draft){.body = i == OVERSIZED ? SLICE("too long") : SLICE("fits")};
        ops[i] = (struct op){.kind = OP_PUT, .queue = Q, .count = 1, .put.drafts = &drafts[i]};
    }
    rig_send(rig, 0, ops, PUTS);
    rig_await(rig, 0);
    for (size_t i = 0; i < PUTS; i++) {
        assert_int_equal(ops[i].status, i == OVERSIZED ? OP_TOO_LARGE : OP_OK);
        if (i == OVERSIZED) continue;
        assert_int_equal(ops[i].number, i + (i < OVERSIZED));
        assert_int_equal(ops[i].position, ops[i].number);
    }

    for (size_t i = 0; i < PUTS; i++) ops[i] = (struct op){.kind = OP_TAKE, .queue = Q};
    rig_send(rig, 0, ops, PUTS);
    rig_await(rig, 0);
    for (size_t i = 0; i < PUTS - 1; i++) {
        assert_int_equal(ops[i].found, 1);
        assert_int_equal(ops[i].messages->receipt.id, drafts[i + (i >= OVERSIZED)].id);
        assert_int_equal(ops[i].position, i + 1);
    }
    assert_int_equal(ops[PUTS - 1].status, OP_EMPTY);
    struct store_totals totals = rig_totals(rig);
    assert_int_equal(totals.put_requests, PUTS);
    assert_int_equal(totals.hits, PUTS - 1);
    assert_int_equal(totals.misses, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(waiters_are_served_in_order_and_a_peek_uses_up_nothing),
        TEST(a_waiter_that_has_hung_up_is_given_nothing),
        TEST(a_waiter_wakes_when_a_cold_message_falls_due),
        TEST(waiting_on_unknown_names_leaves_nothing_behind),
        TEST(no_message_is_handed_out_before_its_put_is_synced),
        TEST(an_open_read_of_a_synced_message_writes_nothing),
        TEST(an_open_read_of_a_synced_message_waits_for_no_other_change),
        TEST(a_stuck_group_holds_up_no_other),
        TEST(a_stuck_group_gives_what_was_not_discarded),
        TEST(a_step_of_the_wall_clock_moves_no_deadline),
        TEST(a_target_that_is_full_or_missing_takes_an_expired_message),
        TEST(an_alias_stores_every_copy_or_none),
        TEST(settings_overlay_from_built_in_to_api),
        TEST(an_idle_queue_expires_only_when_empty_and_unused),
        TEST(a_close_meant_for_a_lapsed_read_confirms_no_other),
        TEST(a_receipt_from_memory_names_nothing_after_a_restart),
        TEST(a_cold_read_holds_up_no_other_queue),
        TEST(stats_count_the_messages_that_are_indexed_in_memory),
        TEST(a_list_that_was_empty_at_a_checkpoint_keeps_its_direction),
        TEST(merged_takes_wait_for_a_cold_page_rather_than_read_it),
        TEST(a_waiter_on_two_queues_misses_neither_during_a_cold_read),
        TEST(a_waiting_move_wakes_when_its_target_must_be_read),
        TEST(a_late_close_does_not_confirm_a_message_that_is_on_offer),
        TEST(a_stage_at_its_limit_delays_a_read_but_leaves_the_actor_free),
        TEST(a_duplicate_is_not_acknowledged_before_its_original_is_synced),
        TEST(a_queue_emptied_by_dead_lettering_still_expires),
        TEST(pipelined_requests_each_get_their_own_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
