/* Requests that go over all queues, when there are too many for the others to wait. */
#include <assert.h>
#include <stdio.h>

#include "queue/step.h"
#include "support/check.h"
#include "support/rig.h"

enum { AT_ONCE = 500, MANY = 40 * AT_ONCE };
static_assert((int)MANY > (int)WORK_PER_TURN, "even the lightest walk takes more than one turn");

static const struct op flush_all = {.kind = OP_FLUSH, .flags = OP_ALL_QUEUES};

/* It lasts for AT_ONCE further calls. */
static struct slice name_of(int number)
{
    static char names[2 * AT_ONCE][16];
    static size_t next;
    char *name = names[next++ % COUNT_OF(names)];
    return (struct slice){name, (size_t)snprintf(name, sizeof names[0], "q%d", number)};
}

static void put_in_each(struct rig *rig, int count, const struct draft_options *options)
{
    static struct op ops[AT_ONCE];
    static struct draft drafts[AT_ONCE];
    for (int first = 0; first < count; first += AT_ONCE) {
        for (int i = 0; i < AT_ONCE; i++) {
            drafts[i] = (struct draft){.body = SLICE("a job"), .options = options};
            ops[i] = (struct op){
                .kind = OP_PUT, .queue = name_of(first + i), .count = 1, .put.drafts = &drafts[i]};
        }
        rig_send(rig, 0, ops, AT_ONCE);
        rig_await(rig, 0);
        assert_int_equal(ops[AT_ONCE - 1].status, OP_OK);
    }
}

static struct rig *start_with_queues(uint64_t seed, int count, int64_t segment_size)
{
    struct rig *rig = rig_create(seed);
    rig->options.memory = MIB;
    rig->options.segment_size = segment_size;
    assert_true(rig_start(rig));
    put_in_each(rig, count, NULL);
    return rig;
}

static int setup(void **state)
{
    *state = start_with_queues(1, MANY, 16 * MIB);
    return 0;
}

static struct op on_queue(struct rig *rig, enum op_kind kind, int number)
{
    return rig_do(rig, (struct op){.kind = (uint8_t)kind, .queue = name_of(number)});
}

static void configure(struct rig *rig, int number, const char *name, const char *value)
{
    struct setting_pair pair = {.name = slice_of(name), .value = slice_of(value)};
    struct op op = {.kind = OP_CONFIGURE, .queue = name_of(number), .count = 1, .pairs = &pair};
    assert_int_equal(rig_do(rig, op).status, OP_OK);
}

static void restart(struct rig *rig)
{
    rig_crash(rig, true);
    assert_true(rig_start(rig));
}

/* Runs the operation, and a put that is sent after it. */
static struct op beside_a_put(struct rig *rig, struct op op, int queue)
{
    struct draft draft = {.body = SLICE("a later job")};
    struct op put = {.kind = OP_PUT, .queue = name_of(queue), .count = 1, .put.drafts = &draft};
    rig_send(rig, 1, &op, 1);
    rig_send(rig, 0, &put, 1);
    rig_await(rig, 0);
    rig_await(rig, 1);
    assert_int_equal(op.status, OP_OK);
    return op;
}

static void a_listing_lets_a_later_put_overtake_it(void **state)
{
    struct rig *rig = *state;
    struct op first_page = beside_a_put(rig, (struct op){.kind = OP_LIST, .count = 1}, MANY - 1);
    assert_int_equal(first_page.totals->queues, MANY);
    assert_int_equal(first_page.totals->ready, MANY + 1);

    struct op search = {.kind = OP_LIST, .flags = OP_NO_TOTALS, .queue = name_of(MANY - 1), .count = 1};
    search = beside_a_put(rig, search, MANY - 1);
    assert_int_equal(search.found, 1);
    assert_int_equal(search.queues->ready, 3);
    assert_int_equal(search.number, 0);
}

static void the_sources_of_a_dead_letter_queue_are_listed_page_by_page(void **state)
{
    struct rig *rig = *state;
    configure(rig, 7, "dead_letter_queue", "q0");
    configure(rig, 8, "dead_letter_queue", "q1");
    configure(rig, MANY - 2, "dead_letter_queue", "q0");
    struct op page = rig_do(rig, (struct op){.kind = OP_LIST, .count = 1, .sources_of = SLICE("q0")});
    assert_slice_equal(page.queues->name, "q7");
    page = rig_do(rig,
                  (struct op){.kind = OP_LIST, .count = 1, .sources_of = SLICE("q0"), .cursor = page.number});
    assert_true(slice_equal(page.queues->name, name_of(MANY - 2)));
    assert_int_equal(page.number, 0);
}

static void a_flush_lets_a_later_put_overtake_it(void **state)
{
    assert_int_equal(beside_a_put(*state, flush_all, MANY - 1).number, MANY + 1);
    assert_int_equal(rig_totals(*state).ready, 0);
}

static void a_flush_drops_what_was_put_during_the_one_before(void **state)
{
    struct rig *rig = *state;
    struct draft draft = {.body = SLICE("a later job")};
    struct op first = flush_all;
    struct op then[] = {{.kind = OP_PUT, .queue = name_of(0), .count = 1, .put.drafts = &draft}, flush_all};
    rig_send(rig, 1, &first, 1);
    rig_send(rig, 2, then, COUNT_OF(then));
    rig_await(rig, 2);
    rig_await(rig, 1);
    assert_int_equal(first.number + then[1].number, MANY + 1);
    assert_int_equal(rig_totals(rig).ready, 0);
}

static void a_flush_that_has_begun_outlasts_a_change_of_mode(void **state)
{
    struct rig *rig = *state;
    struct op flush = flush_all;
    rig_send(rig, 1, &flush, 1);
    rig_do(rig, (struct op){.kind = OP_MODE, .mode = MODE_READ_ONLY});
    rig_await(rig, 1);
    assert_int_equal(flush.number, MANY);
    assert_int_equal(rig_do(rig, flush_all).status, OP_BARRED);
}

static void a_chain_that_would_go_over_them_all_is_refused_whole(void **state)
{
    struct rig *rig = *state;
    const struct op long_ones[] = {flush_all, {.kind = OP_LIST, .flags = OP_NO_TOTALS, .queue = SLICE("x")}};
    for (size_t i = 0; i < COUNT_OF(long_ones); i++) {
        struct op ops[] = {{.kind = OP_TAKE, .flags = OP_CHAINED, .queue = name_of(0)}, long_ones[i]};
        rig_send(rig, 0, ops, COUNT_OF(ops));
        rig_await(rig, 0);
        assert_int_equal(ops[0].status, OP_TOO_LARGE);
        assert_int_equal(ops[1].status, OP_TOO_LARGE);
    }
    assert_int_equal(rig_totals(rig).ready, MANY);
}

/* Cuts the power after this many disk calls. False if the flush was answered first. */
static bool cut_flush(int64_t calls, int *finished_at_start)
{
    enum { QUEUES = 3 * QUEUES_AT_ONCE / 2, LAST = QUEUES - 1 };
    struct rig *rig = start_with_queues((uint64_t)calls, QUEUES, 256 * KIB);
    assert_int_equal(rig_put(rig, name_of(LAST).data, SLICE("behind the lease")), OP_OK);
    struct op lease = {.kind = OP_LEASE, .queue = name_of(LAST), .fetch.lease_ms = DAY_MS};
    assert_int_equal(rig_do(rig, lease).status, OP_OK);
    rig_close(rig);
    assert_true(rig_start(rig));

    struct op flush = flush_all;
    rig->sim->die_at = rig->sim->calls + calls;
    rig_send(rig, 1, &flush, 1);
    /* The flush has passed this queue in its first turn. */
    bool was_put = rig_put(rig, "q0", SLICE("a later job")) == OP_OK;
    if (rig->store) rig_await(rig, 1);
    bool was_cut = sim_disk_is_dead(rig->sim);
    restart(rig);

    int64_t later = on_queue(rig, OP_COUNT, 0).number, others = rig_totals(rig).ready - later;
    assert_true(others == 0 || (others == QUEUES - 1 && was_cut && !was_put));
    assert_in_range(later, was_put, 1);
    assert_int_equal(on_queue(rig, OP_STATS, LAST).queues->leased, 1);
    *finished_at_start += was_cut && others == 0;

    /* No later start goes on with it. */
    assert_int_equal(rig_put(rig, name_of(LAST - 1).data, SLICE("after the start")), OP_OK);
    restart(rig);
    assert_int_equal(rig_totals(rig).ready, later + others + 1);
    rig_destroy(rig);
    return was_cut;
}

static void a_flush_lands_whole_through_a_power_cut(void **state)
{
    (void)state;
    int finished_at_start = 0;
    for (int64_t calls = 1; cut_flush(calls, &finished_at_start); calls += 1 + calls / 4) continue;
    assert_in_range(finished_at_start, 2, INT32_MAX);
}

static void write_until_checkpoints(struct rig *rig, int64_t count)
{
    const struct op list = {.kind = OP_LIST, .flags = OP_NO_TOTALS, .count = 1};
    for (int64_t enough = rig_do(rig, list).totals->checkpoints + count;
         rig_do(rig, list).totals->checkpoints < enough;) {
        assert_int_equal(rig_put(rig, "filler", serial_body(1, 100000)), OP_OK);
        rig_do(rig, (struct op){.kind = OP_TAKE, .queue = SLICE("filler")});
    }
}

static void a_checkpoint_carries_a_flush_that_is_under_way(void **state)
{
    enum { QUEUES = QUEUES_AT_ONCE + AT_ONCE };
    struct rig *rig = *state = start_with_queues(1, QUEUES, 256 * KIB);
    /* A lease makes the flush read each queue's page, which is slow. */
    put_in_each(rig, QUEUES, NULL);
    for (int number = 0; number < QUEUES; number++)
        rig_do(rig, (struct op){.kind = OP_LEASE, .queue = name_of(number), .fetch.lease_ms = DAY_MS});
    write_until_checkpoints(rig, 2);
    restart(rig);

    struct op flush = flush_all;
    rig_send(rig, 1, &flush, 1);
    write_until_checkpoints(rig, 1); /* The one that follows a start, and begins after the flush has. */
    assert_int_equal(rig_put(rig, "q0", SLICE("a later job")), OP_OK);
    assert_int_equal(on_queue(rig, OP_COUNT, QUEUES - 1).number, 1);
    restart(rig);
    assert_int_equal(rig_totals(rig).ready, 1);
    assert_int_equal(on_queue(rig, OP_COUNT, 0).number, 1);
    assert_int_equal(on_queue(rig, OP_STATS, QUEUES - 1).queues->leased, 1);
}

static void a_reload_reaches_the_last_queue_after_later_requests(void **state)
{
    struct rig *rig = *state;
    configure(rig, MANY - 1, "max_deliveries", "3");
    struct rulebook *book = rulebook_create();
    struct error error;
    assert_true(settings_set(&book->defaults, setting_find(SLICE("max_items"), &error), SLICE("7"), &error));
    assert_true(store_set_rulebook(rig->store, book));
    assert_int_equal(on_queue(rig, OP_STATS, MANY - 2).queues->max_items, 7);
    assert_int_not_equal(on_queue(rig, OP_STATS, MANY - 1).queues->max_items, 7);
    for (int ms = 0; ms < 100; ms++) rig_advance(rig, 1), rig_run_until_idle(rig);
    assert_int_equal(on_queue(rig, OP_STATS, MANY - 1).queues->max_items, 7);
}

static void every_queue_is_found_while_the_table_grows_and_others_go(void **state)
{
    struct rig *rig = *state;
    for (int number = 0; number < MANY; number += 7)
        assert_int_equal(on_queue(rig, OP_DELETE, number).number, 1);
    put_in_each(rig, MANY + 10 * AT_ONCE, NULL);
    struct store_totals totals = rig_totals(rig);
    assert_int_equal(totals.queues, MANY + 10 * AT_ONCE);
    for (int number = 0; number < MANY; number += 3)
        assert_int_equal(on_queue(rig, OP_COUNT, number).number, number % 7 ? 2 : 1);
}

static void a_request_overtakes_a_run_of_puts_with_many_copies(void **state)
{
    enum { SUBSCRIBERS = 500, PUTS = 200 };
    struct rig *rig = *state;
    for (int number = 1; number <= SUBSCRIBERS; number++) configure(rig, number, "subscribe_to", "q0");
    static struct op puts[PUTS];
    static struct draft drafts[PUTS];
    for (size_t i = 0; i < PUTS; i++)
        puts[i] = (struct op){.kind = OP_PUT, .queue = SLICE("q0"), .count = 1, .put.drafts = &drafts[i]};
    rig_send(rig, 1, puts, PUTS);
    assert_in_range(on_queue(rig, OP_COUNT, 1).number, 1, 2 + WORK_PER_TURN / SUBSCRIBERS);
    rig_await(rig, 1);
    assert_int_equal(on_queue(rig, OP_COUNT, SUBSCRIBERS).number, 1 + PUTS);
}

static void a_wait_on_too_many_queues_is_refused(void **state)
{
    static struct slice others[QUEUES_AT_ONCE];
    for (size_t i = 0; i < QUEUES_AT_ONCE; i++) others[i] = SLICE("empty");
    struct op take = {.kind = OP_TAKE, .queue = others[0], .fetch = {.wait = 1, .others = others}};
    take.fetch.other_count = QUEUES_AT_ONCE - 1;
    assert_int_equal(rig_do(*state, take).status, OP_EMPTY);
    take.fetch.other_count++;
    assert_int_equal(rig_do(*state, take).status, OP_TOO_LARGE);
}

static void a_request_overtakes_delays_that_end_in_every_queue(void **state)
{
    struct rig *rig = *state;
    put_in_each(rig, MANY, &(struct draft_options){.delay = 60 * SECOND_MS});
    struct draft last = {.options = &(struct draft_options){.delay = 60 * SECOND_MS + 1}};
    rig_do(rig, (struct op){.kind = OP_PUT, .queue = SLICE("last"), .count = 1, .put.drafts = &last});
    rig_advance(rig, 60 * SECOND_MS + 2);
    struct op take = {.kind = OP_TAKE, .queue = SLICE("last")};
    assert_int_equal(rig_do(rig, take).status, OP_EMPTY);
    take.fetch.wait = 100;
    assert_int_equal(rig_do(rig, take).status, OP_OK);
}

static void the_end_of_a_session_with_reads_on_them_all_lets_a_later_request_overtake_it(void **state)
{
    struct rig *rig = *state;
    static struct op opens[AT_ONCE];
    for (int first = 0; first < MANY; first += AT_ONCE) {
        for (int i = 0; i < AT_ONCE; i++)
            opens[i] = (struct op){.kind = OP_OPEN, .queue = name_of(first + i)};
        rig_send(rig, 1, opens, AT_ONCE);
        rig_await(rig, 1);
    }
    /* The queue that was opened first is returned to last. */
    struct op end = {.kind = OP_END_SESSION}, count = {.kind = OP_COUNT, .queue = name_of(0)};
    rig_send(rig, 1, &end, 1);
    rig_send(rig, 0, &count, 1);
    rig_await(rig, 0);
    rig_await(rig, 1);
    assert_int_equal(count.number, 0);
    assert_null(rig->clients[1].batch.session);
    assert_int_equal(rig_totals(rig).ready, MANY);
}

#define WITH_MANY(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_MANY(a_listing_lets_a_later_put_overtake_it),
        WITH_MANY(the_sources_of_a_dead_letter_queue_are_listed_page_by_page),
        WITH_MANY(a_flush_lets_a_later_put_overtake_it),
        WITH_MANY(a_flush_drops_what_was_put_during_the_one_before),
        WITH_MANY(a_flush_that_has_begun_outlasts_a_change_of_mode),
        WITH_MANY(a_chain_that_would_go_over_them_all_is_refused_whole),
        cmocka_unit_test(a_flush_lands_whole_through_a_power_cut),
        cmocka_unit_test_teardown(a_checkpoint_carries_a_flush_that_is_under_way, rig_teardown),
        WITH_MANY(a_reload_reaches_the_last_queue_after_later_requests),
        WITH_MANY(every_queue_is_found_while_the_table_grows_and_others_go),
        WITH_MANY(a_request_overtakes_a_run_of_puts_with_many_copies),
        WITH_MANY(the_end_of_a_session_with_reads_on_them_all_lets_a_later_request_overtake_it),
        WITH_MANY(a_wait_on_too_many_queues_is_refused),
        WITH_MANY(a_request_overtakes_delays_that_end_in_every_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
