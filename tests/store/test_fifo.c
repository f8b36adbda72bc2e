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

static void make_cold(struct rig *rig)
{
    pass_a_checkpoint(rig);
    restart(rig);
}

static void a_lease_fills_up_from_one_group_of_a_cold_backlog(void **state)
{
    put_in_turn(*state, FIFO, 20 * AT_ONCE, FIFO_LOOK_AHEAD);
    make_cold(*state);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_lease_fills_up_from_one_group_of_a_cold_backlog),
        TEST(a_lease_looks_only_so_far_for_more_of_a_group),
        TEST(other_queues_are_leased_in_order_of_put),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
