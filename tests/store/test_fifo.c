/* FIFO queues on cold backlogs, and through restarts. The reference model covers how a lease that fills up
 * from one group mixes with all else. */
#include <stdio.h>

#include "queue/fifo.h"
#include "store/requests.h"
#include "support/check.h"

#define FIFO "q.fifo"

enum { AT_ONCE = 500, NAME_SIZE = 12 };

/* Messages are numbered from 0, and the groups take them in turn. */
static void put_in_turn(struct rig *rig, const char *queue, uint32_t count, uint32_t groups)
{
    static uint32_t numbers[AT_ONCE];
    static char names[AT_ONCE][NAME_SIZE];
    static struct draft drafts[AT_ONCE];
    static struct draft_options options[AT_ONCE];
    for (uint32_t done = 0; done < count; done += AT_ONCE) {
        for (uint32_t i = 0; i < AT_ONCE; i++) {
            numbers[i] = done + i;
            snprintf(names[i], NAME_SIZE, "%u", numbers[i] % groups);
            options[i] = (struct draft_options){.delay = OP_FROM_SETTINGS, .group = slice_of(names[i])};
            drafts[i] =
                (struct draft){.body = {(char *)&numbers[i], sizeof numbers[i]}, .options = &options[i]};
        }
        struct op op = {.kind = OP_PUT, .queue = slice_of(queue), .count = AT_ONCE, .put.drafts = drafts};
        assert_int_equal(rig_do(rig, op).status, OP_OK);
    }
}

static void expect_ten(struct rig *rig, const char *queue, uint32_t first, uint32_t stride)
{
    struct op op = rig_do(
        rig, (struct op){.kind = OP_LEASE, .queue = slice_of(queue), .count = 10, .fetch.lease_ms = HOUR_MS});
    assert_int_equal(op.found, 10);
    for (uint32_t i = 0, number; i < op.found; i++) {
        memcpy(&number, op.messages[i].body.data, sizeof number);
        assert_int_equal(number, first + i * stride);
    }
}

static void a_lease_fills_up_from_one_group_of_a_cold_backlog(void **state)
{
    put_in_turn(*state, FIFO, 20 * AT_ONCE, FIFO_LOOK_AHEAD);
    restart_from_a_checkpoint(*state);
    for (uint32_t group = 0; group < 20; group++) expect_ten(*state, FIFO, group, FIFO_LOOK_AHEAD);
}

static void a_lease_looks_only_so_far_for_more_of_a_group(void **state)
{
    put_in_turn(*state, FIFO, 4 * AT_ONCE, FIFO_LOOK_AHEAD + 1);
    expect_ten(*state, FIFO, 0, 1);
}

static void other_queues_are_leased_in_order_of_put(void **state)
{
    put_in_turn(*state, "q", AT_ONCE, 3);
    expect_ten(*state, "q", 0, 1);
}

static void a_shorter_delay_applies_to_a_cold_backlog_and_outlasts_a_restart(void **state)
{
    enum { BACKLOG = 40 * AT_ONCE };
    struct rig *rig = *state;
    set(rig, FIFO, "delay", "15m");
    put_in_turn(rig, FIFO, BACKLOG, 1);
    set(rig, FIFO, "delay", "20m");
    put_in_turn(rig, FIFO, AT_ONCE, 1);
    restart_from_a_checkpoint(rig);
    set(rig, FIFO, "delay", "10m");
    restart(rig);
    rig_advance(rig, 9 * MINUTE_MS);
    expect(rig, OP_LEASE, FIFO, NULL);
    rig_advance(rig, 2 * MINUTE_MS);
    struct op take = {.kind = OP_TAKE, .queue = SLICE(FIFO), .count = AT_ONCE};
    for (int taken = 0; taken < BACKLOG + AT_ONCE; taken += AT_ONCE)
        assert_int_equal(rig_do(rig, take).found, AT_ONCE);
}

static void no_message_overtakes_its_group_while_the_delay_is_being_removed(void **state)
{
    struct rig *rig = *state;
    set(rig, FIFO, "delay", "15m");
    put_in_turn(rig, FIFO, 40 * AT_ONCE, 1);
    restart_from_a_checkpoint(rig);
    struct op unset = {.kind = OP_CONFIGURE,
                       .queue = SLICE(FIFO),
                       .count = 1,
                       .pairs = &(struct setting_pair){.name = SLICE("delay")}};
    rig_send(rig, 1, &unset, 1);
    put(rig, FIFO, "meanwhile", (struct draft_options){.delay = OP_FROM_SETTINGS, .group = SLICE("0")});
    assert_true(rig->clients[1].out);
    rig_await(rig, 1);
    assert_int_equal(unset.status, OP_OK);
    assert_int_equal(ready_in(rig, FIFO), 40 * AT_ONCE + 1);
    expect_ten(rig, FIFO, 0, 1);
}

static void a_shorter_delay_spares_retries_and_other_queues(void **state)
{
    struct rig *rig = *state;
    put(rig, FIFO, "retried", (struct draft_options){.group = SLICE("a")});
    struct op release = {.kind = OP_RELEASE, .queue = SLICE(FIFO), .lease.ms = MINUTE_MS};
    release.lease.receipt = expect(rig, OP_LEASE, FIFO, "retried").receipt;
    assert_int_equal(rig_do(rig, release).status, OP_OK);
    put(rig, FIFO, "for tomorrow", (struct draft_options){.group = SLICE("b"), .delay = DAY_MS});
    put(rig, FIFO, "in no group", (struct draft_options){.delay = MINUTE_MS});
    put(rig, "q", "elsewhere", (struct draft_options){.group = SLICE("a"), .delay = MINUTE_MS});
    const char *const queues[] = {FIFO, "q"};
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        set(rig, queues[i], "delay", "15m");
        set(rig, queues[i], "delay", "0");
        assert_int_equal(ready_in(rig, queues[i]), 0);
    }
}

static bool is_duplicate(struct rig *rig, const char *queue, const char *key)
{
    struct draft draft = {.body = SLICE("job"),
                          .options = &(struct draft_options){.dedupe_key = slice_of(key)}};
    struct op op = {.kind = OP_PUT, .queue = slice_of(queue), .count = 1, .put.drafts = &draft};
    assert_int_equal(rig_do(rig, op).status, OP_OK);
    return draft.duplicate;
}

static void flush(struct rig *rig, const char *queue, uint16_t flags)
{
    assert_int_equal(
        rig_do(rig, (struct op){.kind = OP_FLUSH, .flags = flags, .queue = slice_of(queue)}).status, OP_OK);
}

static void only_a_purge_of_a_fifo_queue_forgets_its_keys(void **state)
{
    struct rig *rig = *state;
    assert_false(is_duplicate(rig, "q", "key") || is_duplicate(rig, FIFO, "key"));
    flush(rig, "q", OP_LEASED_TOO);
    flush(rig, FIFO, 0);
    assert_true(is_duplicate(rig, "q", "key") && is_duplicate(rig, FIFO, "key"));
    flush(rig, FIFO, OP_LEASED_TOO);
    assert_false(is_duplicate(rig, FIFO, "key"));
    assert_true(is_duplicate(rig, FIFO, "key"));
}

static void purged_keys_stay_forgotten_through_restarts_and_later_ones_do_not(void **state)
{
    struct rig *rig = *state;
    void (*const interruptions[])(struct rig *) = {restart, restart_from_a_checkpoint};
    for (size_t i = 0; i < COUNT_OF(interruptions); i++) {
        is_duplicate(rig, FIFO, "before");
        pass_a_checkpoint(rig);
        flush(rig, FIFO, OP_LEASED_TOO);
        assert_false(is_duplicate(rig, FIFO, "after"));
        interruptions[i](rig);
        assert_false(is_duplicate(rig, FIFO, "before"));
        assert_true(is_duplicate(rig, FIFO, "after"));
    }
}

static void a_key_from_content_is_refused_with_a_status_of_its_own(void **state)
{
    struct rig *rig = *state;
    struct draft_options options = {.dedupe_key = SLICE("digest"), .key_from_content = true};
    struct draft draft = {.body = SLICE("job"), .options = &options};
    struct op op = {.kind = OP_PUT, .queue = Q, .count = 1, .put.drafts = &draft};
    assert_int_equal(rig_do(rig, op).status, OP_NO_DEDUPE_KEY);
    set(rig, "q", "content_dedupe", "true");
    assert_int_equal(rig_do(rig, op).status, OP_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_lease_fills_up_from_one_group_of_a_cold_backlog),
        TEST(a_lease_looks_only_so_far_for_more_of_a_group),
        TEST(other_queues_are_leased_in_order_of_put),
        TEST(a_shorter_delay_applies_to_a_cold_backlog_and_outlasts_a_restart),
        TEST(no_message_overtakes_its_group_while_the_delay_is_being_removed),
        TEST(a_shorter_delay_spares_retries_and_other_queues),
        TEST(only_a_purge_of_a_fifo_queue_forgets_its_keys),
        TEST(purged_keys_stay_forgotten_through_restarts_and_later_ones_do_not),
        TEST(a_key_from_content_is_refused_with_a_status_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
