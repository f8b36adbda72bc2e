/* What the index costs when a backlog is on disk: in bytes written, in memory, and in delay to others. */
#include <stdio.h>

#include "support/check.h"
#include "support/rig.h"

#define Q SLICE("q")

enum { AT_ONCE = 500, BACKLOG = 100 * AT_ONCE };

static int setup(void **state)
{
    struct rig *rig = *state = rig_create(1);
    rig->options.memory = 512 * KIB;
    rig->options.segment_size = MIB;
    return rig_start(rig) ? 0 : -1;
}

/* Puts messages with serial numbers from 1, and returns the id of the first. */
static int64_t put_backlog(struct rig *rig, uint32_t count,
                           void (*set_options)(struct draft_options *, uint32_t))
{
    static uint32_t serials[AT_ONCE];
    static struct draft drafts[AT_ONCE];
    static struct draft_options options[AT_ONCE];
    int64_t first_id = 0;
    for (uint32_t done = 0; done < count; done += AT_ONCE) {
        for (uint32_t i = 0; i < AT_ONCE; i++) {
            serials[i] = done + i + 1;
            options[i] = (struct draft_options){0};
            if (set_options) set_options(&options[i], serials[i]);
            drafts[i] = (struct draft){.body = {(const char *)&serials[i], sizeof serials[i]},
                                       .options = &options[i]};
        }
        struct op put = {.kind = OP_PUT, .queue = Q, .count = AT_ONCE, .put.drafts = drafts};
        assert_int_equal(rig_do(rig, put).status, OP_OK);
        if (done == 0) first_id = drafts[0].id;
    }
    return first_id;
}

/* Afterwards every page is stored and cold, and nothing is cached. */
static void store_and_restart(struct rig *rig)
{
    for (int64_t before = rig_totals(rig).checkpoints; rig_totals(rig).checkpoints < before + 2;)
        assert_int_equal(rig_put(rig, "filler", serial_body(1, 100000)), OP_OK);
    rig_crash(rig, true);
    assert_true(rig_start(rig));
    rig_run_until_idle(rig);
}

static int64_t depth(struct rig *rig)
{
    return rig_do(rig, (struct op){.kind = OP_COUNT, .queue = Q}).number;
}

static void delay_at_random(struct draft_options *options, uint32_t serial)
{
    options->delay = MINUTE_MS + (int64_t)(hash_bytes(SLICE(""), serial) % (1000 * SECOND_MS));
}

static void a_message_that_falls_due_in_a_cold_page_costs_no_rewrite(void **state)
{
    struct rig *rig = *state;
    put_backlog(rig, BACKLOG, delay_at_random);
    store_and_restart(rig);
    rig_advance(rig, MINUTE_MS - 1000);
    int64_t written = rig_totals(rig).bytes_written, taken = 0;
    while (taken < BACKLOG / 4) {
        rig_advance(rig, 200);
        taken += rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q, .count = 100}).found;
    }
    assert_in_range((rig_totals(rig).bytes_written - written) / taken, 1, 512);
    store_and_restart(rig);
    struct queue_stats stats = *rig_do(rig, (struct op){.kind = OP_STATS, .queue = Q}).queues;
    assert_int_equal(stats.ready + stats.delayed, BACKLOG - taken);
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_BROWSE, .queue = Q, .count = BACKLOG}).found,
                     BACKLOG - taken);
}

static void delay_all_but_one_a_page(struct draft_options *options, uint32_t serial)
{
    options->delay = serial % 512 ? DAY_MS : 0;
}

static void a_take_of_scattered_messages_opens_a_bounded_number_of_pages(void **state)
{
    struct rig *rig = *state;
    put_backlog(rig, BACKLOG, delay_all_but_one_a_page);
    store_and_restart(rig);
    struct op take = {.kind = OP_TAKE, .queue = Q, .count = 1000};
    uint32_t first = rig_do(rig, take).found;
    assert_in_range(first, 64, 70);
    assert_int_equal(first + rig_do(rig, take).found, BACKLOG / 512);
}

static void removing_from_the_tail_of_each_cold_page_costs_no_rewrite(void **state)
{
    struct rig *rig = *state;
    enum { PAGE = 512, PAGES = BACKLOG / PAGE };
    int64_t first_id = put_backlog(rig, BACKLOG, NULL);
    store_and_restart(rig);
    int64_t written = rig_totals(rig).bytes_written;
    for (int64_t page = PAGES; page > 0; page--)
        assert_int_equal(
            rig_do(rig, (struct op){.kind = OP_REMOVE, .queue = Q, .id = first_id + page * PAGE - 1}).status,
            OP_OK);
    assert_in_range((rig_totals(rig).bytes_written - written) / PAGES, 1, 128);
    store_and_restart(rig);
    struct op all = rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q, .count = BACKLOG});
    assert_int_equal(all.found, BACKLOG - PAGES);
    for (uint32_t i = 0; i < all.found; i++)
        assert_int_not_equal(body_serial(all.messages[i].body) % PAGE, 0);
}

static void in_one_group(struct draft_options *options, uint32_t serial)
{
    (void)serial;
    options->group = SLICE("stuck");
}

static struct op lease(struct rig *rig, uint32_t count)
{
    return rig_do(rig, (struct op){.kind = OP_LEASE, .queue = Q, .count = count, .fetch.lease_ms = DAY_MS});
}

static void confirm(struct rig *rig, struct receipt receipt)
{
    assert_int_equal(
        rig_do(rig, (struct op){.kind = OP_CONFIRM, .queue = Q, .lease.receipt = receipt}).status, OP_OK);
}

static void a_backlog_behind_a_busy_group_stays_on_disk_and_is_not_rewritten(void **state)
{
    struct rig *rig = *state;
    put_backlog(rig, BACKLOG, in_one_group);
    store_and_restart(rig);
    struct receipt held = lease(rig, 1).messages[0].receipt;
    int64_t written = rig_totals(rig).bytes_written;
    assert_int_equal(lease(rig, 1).status, OP_EMPTY);
    assert_int_equal(rig_totals(rig).bytes_written, written);
    assert_in_range(rig_do(rig, (struct op){.kind = OP_STATS, .queue = Q}).queues->memory_items, 0,
                    BACKLOG / 4);
    for (uint32_t serial = 2; serial < 2000; serial++) {
        confirm(rig, held);
        struct op next = lease(rig, 1);
        assert_int_equal(body_serial(next.messages[0].body), serial);
        held = next.messages[0].receipt;
        assert_int_equal(lease(rig, 1).status, OP_EMPTY);
    }
}

enum { GROUPS = 1500, PER_GROUP = 8 };

/* Each group has a message in every third page or so. Some are delayed, to be held out of order. */
static void in_many_groups(struct draft_options *options, uint32_t serial)
{
    static uint32_t groups[AT_ONCE];
    uint32_t *group = &groups[serial % AT_ONCE];
    *group = serial % GROUPS;
    options->group = (struct slice){(const char *)group, sizeof *group};
    options->delay = serial > GROUPS && serial % 7 < 2 ? 1000 * (1 + serial % 7) : 0;
}

static void many_busy_groups_each_go_on_in_order(void **state)
{
    struct rig *rig = *state;
    static struct receipt held[GROUPS];
    put_backlog(rig, GROUPS * PER_GROUP, in_many_groups);
    struct op first = lease(rig, GROUPS);
    assert_int_equal(first.found, GROUPS);
    for (uint32_t i = 0; i < GROUPS; i++) held[i] = first.messages[i].receipt;
    for (int second = 0; second < 3; second++) {
        assert_int_equal(lease(rig, 1).status, OP_EMPTY);
        rig_advance(rig, 1001);
    }
    assert_int_equal(lease(rig, 1).status, OP_EMPTY);
    for (uint32_t i = GROUPS; i-- > 0;) {
        confirm(rig, held[i]);
        struct op rest = rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q, .count = 100});
        assert_int_equal(rest.found, PER_GROUP - 1);
        for (uint32_t at = 0; at < rest.found; at++)
            assert_int_equal(body_serial(rest.messages[at].body), i + 1 + (at + 1) * GROUPS);
    }
}

/* Sends the operations, and right behind them a put to their queue from another client. Returns how many
 * messages were ready after that put, which tells whether it had to wait for them. */
static int64_t race_with_put(struct rig *rig, struct op *ops, size_t count)
{
    struct draft draft = {.body = SLICE("late")};
    struct op put = {.kind = OP_PUT, .queue = ops->queue, .count = 1, .put.drafts = &draft};
    rig_send(rig, 1, ops, count);
    rig_send(rig, 2, &put, 1);
    rig_await(rig, 1);
    rig_await(rig, 2);
    for (size_t i = 0; i < count; i++) assert_int_equal(ops[i].status, OP_OK);
    return put.number;
}

static void a_transaction_reads_a_cold_backlog_before_it_holds_the_store(void **state)
{
    struct rig *rig = *state;
    put_backlog(rig, BACKLOG, NULL);
    store_and_restart(rig);
    struct op chain[] = {{.kind = OP_COUNT, .flags = OP_CHAINED, .queue = Q},
                         {.kind = OP_TAKE, .flags = OP_CHAINED, .queue = Q, .count = 300},
                         {.kind = OP_TAKE, .queue = Q, .count = 300}};
    assert_int_equal(race_with_put(rig, chain, COUNT_OF(chain)), BACKLOG + 1);
    assert_int_equal(body_serial(chain[2].messages[299].body), 600);
}

static void nothing_runs_inside_a_transaction_that_has_to_wait(void **state)
{
    struct rig *rig = *state;
    put_backlog(rig, BACKLOG, NULL);
    store_and_restart(rig);
    uint32_t last = BACKLOG;
    struct op chain[] = {
        {.kind = OP_COUNT, .flags = OP_CHAINED, .queue = Q},
        {.kind = OP_REMOVE_EQUAL, .flags = OP_CHAINED, .queue = Q, .equal.body = {(char *)&last, 4}},
        {.kind = OP_COUNT, .queue = Q}};
    assert_int_equal(race_with_put(rig, chain, COUNT_OF(chain)), BACKLOG);
    assert_int_equal(chain[2].number, BACKLOG - 1);
}

static void replies_and_messages_larger_than_the_cache_hold_up_nobody(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(rig_put(rig, "large", serial_body(7, MIB)), OP_OK);
    for (uint32_t i = 1; i <= 100; i++) assert_int_equal(rig_put(rig, "q", serial_body(i, 20000)), OP_OK);
    store_and_restart(rig);
    struct op large = {.kind = OP_TAKE, .queue = SLICE("large")},
              range = {.kind = OP_RANGE, .queue = Q, .range.stop = -1};
    assert_int_equal(race_with_put(rig, &large, 1), 2);
    assert_int_equal(body_serial(large.messages[0].body), 7);
    race_with_put(rig, &range, 1);
    assert_int_equal(range.found, 101);
    for (uint32_t i = 0; i < 100; i++) assert_int_equal(body_serial(range.messages[i].body), i + 1);
}

static void a_flush_around_leases_holds_up_nobody(void **state)
{
    struct rig *rig = *state;
    put_backlog(rig, BACKLOG, NULL);
    assert_int_equal(lease(rig, 1500).found, 1500);
    store_and_restart(rig);
    struct op flush = {.kind = OP_FLUSH, .queue = Q};
    assert_int_equal(race_with_put(rig, &flush, 1), BACKLOG - 1500 + 1);
    store_and_restart(rig);
    assert_int_equal(depth(rig), 0);
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_STATS, .queue = Q}).queues->leased, 1500);
}

static void a_queue_far_over_a_lowered_limit_is_brought_down_in_turns(void **state)
{
    struct rig *rig = *state;
    struct setting_pair pairs[] = {{.name = SLICE("max_items"), .value = SLICE("1000")},
                                   {.name = SLICE("discard_old_when_full"), .value = SLICE("on")}};
    put_backlog(rig, BACKLOG, NULL);
    rig_do(rig, (struct op){.kind = OP_CONFIGURE, .queue = Q, .count = COUNT_OF(pairs), .pairs = pairs});
    store_and_restart(rig);
    struct op put = {
        .kind = OP_PUT, .queue = Q, .count = 1, .put.drafts = &(struct draft){.body = SLICE("a")}};
    rig_send(rig, 1, &put, 1);
    assert_int_equal(depth(rig), BACKLOG);
    rig_await(rig, 1);
    assert_int_equal(put.number, 1000);
    struct op oldest = rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q});
    assert_int_equal(body_serial(oldest.messages[0].body), BACKLOG - 998);
}

static void a_reply_over_the_limit_comes_back_unread_and_says_what_it_needs(void **state)
{
    struct rig *rig = *state;
    struct batch *batch = &rig->clients[1].batch;
    for (uint32_t i = 1; i <= 3; i++) assert_int_equal(rig_put(rig, "q", serial_body(i, 20000)), OP_OK);
    struct op ops[] = {{.kind = OP_TAKE, .queue = Q}, {.kind = OP_TAKE, .queue = Q, .count = 2}};
    batch->reply_limit = 30000;
    rig_send(rig, 1, ops, COUNT_OF(ops));
    rig_run_until_idle(rig);
    assert_int_equal(batch->done, 1);
    assert_in_range(batch->reply_wanted, 40000, 41000);
    assert_int_equal(depth(rig), 2);
    batch->reply_limit = batch->reply_wanted;
    rig_await(rig, 1);
    assert_int_equal(ops[1].found, 2);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_message_that_falls_due_in_a_cold_page_costs_no_rewrite),
        TEST(a_take_of_scattered_messages_opens_a_bounded_number_of_pages),
        TEST(removing_from_the_tail_of_each_cold_page_costs_no_rewrite),
        TEST(a_backlog_behind_a_busy_group_stays_on_disk_and_is_not_rewritten),
        TEST(many_busy_groups_each_go_on_in_order),
        TEST(a_transaction_reads_a_cold_backlog_before_it_holds_the_store),
        TEST(nothing_runs_inside_a_transaction_that_has_to_wait),
        TEST(replies_and_messages_larger_than_the_cache_hold_up_nobody),
        TEST(a_flush_around_leases_holds_up_nobody),
        TEST(a_queue_far_over_a_lowered_limit_is_brought_down_in_turns),
        TEST(a_reply_over_the_limit_comes_back_unread_and_says_what_it_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
