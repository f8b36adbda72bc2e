/* Rescheduling a message, and ruling, listing and flushing groups: on cold backlogs, and through power cuts.
 * The reference model covers how rescheduling, pausing and listing mix with all else. */
#include <stdio.h>

#include "queue/priorities.h"
#include "store/requests.h"
#include "support/check.h"

enum { AT_ONCE = 500, BACKLOG = 100 * AT_ONCE, NAME_SIZE = 12 };

static struct slice name_of(uint32_t group, char text[NAME_SIZE])
{
    return (struct slice){text, (size_t)snprintf(text, NAME_SIZE, "%u", group)};
}

/* Message N, counted from 1, has that serial number and is in the group that `group_of` gives. */
static int64_t put_in_groups(struct rig *rig, uint32_t count, uint32_t (*group_of)(uint32_t))
{
    static uint32_t serials[AT_ONCE];
    static char names[AT_ONCE][NAME_SIZE];
    static struct draft drafts[AT_ONCE];
    static struct draft_options options[AT_ONCE];
    for (uint32_t done = 0; done < count; done += AT_ONCE) {
        for (uint32_t i = 0; i < AT_ONCE; i++) {
            serials[i] = done + i + 1;
            options[i] = (struct draft_options){.group = name_of(group_of(serials[i]), names[i])};
            drafts[i] =
                (struct draft){.body = {(char *)&serials[i], sizeof serials[i]}, .options = &options[i]};
        }
        struct op op = {.kind = OP_PUT, .queue = Q, .count = AT_ONCE, .put.drafts = drafts};
        assert_int_equal(rig_do(rig, op).status, OP_OK);
    }
    return drafts[AT_ONCE - 1].id - count + 1;
}

static uint32_t all_in_one(uint32_t serial)
{
    return serial == BACKLOG / 2 ? 2 : 1;
}

static uint32_t every_other(uint32_t serial)
{
    return serial % 2;
}

/* Group G has 2G + 1 messages. */
static uint32_t square_root(uint32_t serial)
{
    uint32_t root = 1;
    while ((root + 1) * (root + 1) <= serial) root++;
    return root;
}

static void cut_power(struct rig *rig)
{
    rig_crash(rig, true);
    assert_true(rig_start(rig));
    rig_run_until_idle(rig);
}

static void make_cold(struct rig *rig)
{
    pass_a_checkpoint(rig);
    cut_power(rig);
}

static int64_t depth(struct rig *rig)
{
    return rig_do(rig, (struct op){.kind = OP_COUNT, .queue = Q}).number;
}

static enum op_status set_priority(struct rig *rig, int64_t id, int64_t priority)
{
    return rig_do(rig, (struct op){.kind = OP_RESCHEDULE,
                                   .queue = Q,
                                   .reschedule = {id, .priority = priority, .sets_priority = true}})
        .status;
}

static enum op_status set_delay(struct rig *rig, int64_t id, int64_t delay)
{
    return rig_do(rig, (struct op){.kind = OP_RESCHEDULE,
                                   .queue = Q,
                                   .reschedule = {id, .delay = delay, .sets_time = true}})
        .status;
}

static enum op_status set_rules(struct rig *rig, struct slice name, struct group_rules rules)
{
    return rig_do(rig,
                  (struct op){.kind = OP_SET_GROUP, .queue = Q, .group = {name, {rules}, true, true, true}})
        .status;
}

static struct op lease(struct rig *rig, uint32_t count)
{
    return rig_do(rig, (struct op){.kind = OP_LEASE, .queue = Q, .count = count, .fetch.lease_ms = DAY_MS});
}

static uint32_t next_serial(struct rig *rig)
{
    struct op taken = rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q});
    return taken.found ? body_serial(taken.messages[0].body) : 0;
}

#define FLUSH_OF(text) ((struct op){.kind = OP_FLUSH_GROUP, .queue = Q, .group.name = SLICE(text)})
#define PAUSED ((struct group_rules){OP_FROM_SETTINGS, OP_FROM_SETTINGS, true})

static void a_change_deep_in_a_cold_backlog_survives_power_cuts(void **state)
{
    struct rig *rig = *state;
    int64_t first = put_in_groups(rig, BACKLOG, every_other);
    make_cold(rig);
    assert_int_equal(set_priority(rig, first + 29999, 5), OP_OK);
    assert_int_equal(set_priority(rig, first + 39999, 7), OP_OK);
    assert_int_equal(set_delay(rig, first, HOUR_MS), OP_OK);
    cut_power(rig);
    assert_int_equal(next_serial(rig), 40000);
    make_cold(rig);
    assert_int_equal(next_serial(rig), 30000);
    assert_int_equal(next_serial(rig), 2);
    rig_advance(rig, HOUR_MS + 1);
    assert_int_equal(next_serial(rig), 1);
}

static void a_message_that_is_made_ready_wakes_a_waiter(void **state)
{
    struct rig *rig = *state;
    put(rig, "q", "a", (struct draft_options){.delay = DAY_MS});
    int64_t id = rig_do(rig, (struct op){.kind = OP_BROWSE, .queue = Q}).messages[0].receipt.id;
    struct op wait;
    begin_waiting(rig, 1, &wait, OP_LEASE);
    assert_int_equal(set_delay(rig, id, 0), OP_OK);
    assert_served(rig, 1, &wait, "a");
}

static void rescheduling_keeps_to_the_limit_of_priorities(void **state)
{
    struct rig *rig = *state;
    int64_t first = put_in_groups(rig, PRIORITIES_IN_USE_MAX + AT_ONCE, every_other);
    for (int64_t i = 0; i < PRIORITIES_IN_USE_MAX; i++)
        assert_int_equal(set_priority(rig, first + i, i + 1), OP_OK);
    assert_int_equal(set_priority(rig, first + PRIORITIES_IN_USE_MAX, -1), OP_LIMIT);
    assert_int_equal(set_priority(rig, first + PRIORITIES_IN_USE_MAX, 2), OP_OK);
    assert_int_equal(set_priority(rig, first, 0), OP_OK);
    assert_int_equal(set_priority(rig, first + PRIORITIES_IN_USE_MAX, -1), OP_OK);
}

static void a_groups_own_cap_and_rate_hold_through_power_cuts(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(set_rules(rig, SLICE("0"), (struct group_rules){OP_FROM_SETTINGS, 3, false}), OP_OK);
    make_cold(rig);
    assert_int_equal(set_rules(rig, SLICE("1"), (struct group_rules){60, 0, false}), OP_OK);
    put_in_groups(rig, AT_ONCE, every_other);
    cut_power(rig);
    assert_int_equal(lease(rig, 100).found, 3 + 1);
    cut_power(rig);
    assert_int_equal(lease(rig, 100).found, 0);
    make_cold(rig);
    assert_int_equal(lease(rig, 100).found, 0);
    rig_advance(rig, MINUTE_MS);
    assert_int_equal(lease(rig, 100).found, 1);
    assert_int_equal(set_rules(rig, SLICE("1"), (struct group_rules){OP_FROM_SETTINGS, 7, false}), OP_OK);
    assert_int_equal(lease(rig, 100).found, 7 - 2);
}

static void resuming_a_group_wakes_a_waiter(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(set_rules(rig, SLICE("g"), PAUSED), OP_OK);
    put(rig, "q", "a", (struct draft_options){.group = SLICE("g")});
    struct op wait;
    begin_waiting(rig, 1, &wait, OP_LEASE);
    assert_int_equal(set_rules(rig, SLICE("g"), NO_GROUP_RULES), OP_OK);
    assert_served(rig, 1, &wait, "a");
}

static void groups_with_rules_have_a_limit(void **state)
{
    struct rig *rig = *state;
    char name[NAME_SIZE];
    for (uint32_t i = 0; i < GROUPS_WITH_RULES_MAX; i++)
        assert_int_equal(set_rules(rig, name_of(i, name), PAUSED), OP_OK);
    make_cold(rig);
    assert_int_equal(set_rules(rig, SLICE("more"), PAUSED), OP_LIMIT);
    assert_int_equal(set_rules(rig, SLICE("more"), NO_GROUP_RULES), OP_OK);
    assert_int_equal(set_rules(rig, SLICE("7"), (struct group_rules){5, 5, false}), OP_OK);
    assert_int_equal(set_rules(rig, SLICE("7"), NO_GROUP_RULES), OP_OK);
    assert_int_equal(set_rules(rig, SLICE("more"), PAUSED), OP_OK);
    struct op all =
        rig_do(rig, (struct op){.kind = OP_LIST_GROUPS, .queue = Q, .count = GROUPS_WITH_RULES_MAX});
    assert_int_equal(all.found, GROUPS_WITH_RULES_MAX);
    assert_int_equal(all.position, 0);
}

static void a_cold_backlog_is_listed_deepest_first_a_page_at_a_time(void **state)
{
    struct rig *rig = *state;
    enum { GROUPS = 199 };
    put_in_groups(rig, (GROUPS + 1) * (GROUPS + 1), square_root);
    make_cold(rig);
    rig_advance(rig, HOUR_MS);
    struct op request = {.kind = OP_LIST_GROUPS, .queue = Q, .count = 30};
    uint32_t group = GROUPS, listed = 0;
    do {
        struct op page = rig_do(rig, request);
        assert_int_equal(page.found, MIN(request.count, GROUPS + 1 - listed));
        for (const struct group_stats *row = page.groups; row < page.groups + page.found; row++, group--) {
            char name[NAME_SIZE];
            assert_true(slice_equal(row->name, name_of(group ? group : GROUPS + 1, name)));
            assert_int_equal(row->ready, 2 * group + 1);
            assert_in_range(row->oldest_age, HOUR_MS, HOUR_MS + MINUTE_MS);
        }
        listed += page.found;
        request.list_groups.ready = page.number;
        request.list_groups.key = page.position;
    } while (request.list_groups.key);
    assert_int_equal(listed, GROUPS + 1);
}

/* Only pauses can let another request in: the queue is in memory, and needs no read. */
static void start_with_all_in_memory(struct rig *rig)
{
    rig->options.memory = 256 * MIB;
    cut_power(rig);
    put_in_groups(rig, BACKLOG, every_other);
    rig_run_until_idle(rig);
}

static void a_listing_lets_others_in_and_leaves_out_a_group_that_they_empty(void **state)
{
    struct rig *rig = *state;
    start_with_all_in_memory(rig);
    struct op listing = {.kind = OP_LIST_GROUPS, .queue = Q, .count = 10},
              flush = {.kind = OP_FLUSH, .queue = Q};
    rig_send(rig, 1, &listing, 1);
    assert_int_equal(rig_do(rig, flush).number, BACKLOG);
    rig_await(rig, 1);
    assert_int_equal(listing.status, OP_OK);
    assert_int_equal(listing.found, 0);
}

static void a_flush_lets_others_in_and_spares_what_they_put(void **state)
{
    struct rig *rig = *state;
    start_with_all_in_memory(rig);
    struct draft late = {.body = SLICE("late"), .options = &(struct draft_options){.group = SLICE("1")}};
    struct op flush = FLUSH_OF("1"), put = {.kind = OP_PUT, .queue = Q, .count = 1, .put.drafts = &late};
    rig_send(rig, 1, &flush, 1);
    assert_in_range(rig_do(rig, put).number, BACKLOG * 3 / 4, BACKLOG - 1);
    rig_await(rig, 1);
    assert_int_equal(flush.number, BACKLOG / 2);
    cut_power(rig);
    assert_int_equal(depth(rig), BACKLOG / 2 + 1);
}

static void flushing_a_held_cold_group_writes_little_and_spares_the_rest(void **state)
{
    struct rig *rig = *state;
    put_in_groups(rig, BACKLOG, all_in_one);
    make_cold(rig);
    struct receipt busy = lease(rig, 1).messages[0].receipt;
    struct op other = lease(rig, 1);
    assert_int_equal(body_serial(other.messages[0].body), BACKLOG / 2);
    assert_int_equal(settle(rig, OP_RELEASE, other.messages[0].receipt), OP_OK);
    rig_run_until_idle(rig);
    int64_t written = rig_totals(rig).bytes_written;
    assert_int_equal(rig_do(rig, FLUSH_OF("1")).number, BACKLOG - 2);
    assert_in_range(rig_totals(rig).bytes_written - written, 1, BACKLOG / 2);
    assert_int_equal(settle(rig, OP_CONFIRM, busy), OP_OK);
    put(rig, "q", "next", (struct draft_options){.group = SLICE("1")});
    assert_int_equal(next_serial(rig), BACKLOG / 2);
    expect(rig, OP_TAKE, "q", "next");
    cut_power(rig);
    assert_int_equal(depth(rig), 0);
}

static void a_flush_that_the_power_cuts_short_harms_no_other_group(void **state)
{
    struct rig *rig = *state;
    put_in_groups(rig, BACKLOG, every_other);
    make_cold(rig);
    int cuts = 0;
    for (bool acknowledged = false; !acknowledged; cuts++) {
        rig->sim->die_at = rig->sim->calls + 1 + 3 * cuts;
        acknowledged = rig_do(rig, FLUSH_OF("1")).status == OP_OK;
        cut_power(rig);
        struct op listing = rig_do(rig, (struct op){.kind = OP_LIST_GROUPS, .queue = Q, .count = 2});
        assert_in_range(listing.found, 1, acknowledged ? 1 : 2);
        const struct group_stats *kept = &listing.groups[!slice_equal(listing.groups->name, SLICE("0"))];
        assert_true(kept < listing.groups + listing.found && kept->ready == BACKLOG / 2);
    }
    assert_true(cuts > 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_change_deep_in_a_cold_backlog_survives_power_cuts),
        TEST(a_message_that_is_made_ready_wakes_a_waiter),
        TEST(rescheduling_keeps_to_the_limit_of_priorities),
        TEST(a_groups_own_cap_and_rate_hold_through_power_cuts),
        TEST(resuming_a_group_wakes_a_waiter),
        TEST(groups_with_rules_have_a_limit),
        TEST(a_cold_backlog_is_listed_deepest_first_a_page_at_a_time),
        TEST(a_listing_lets_others_in_and_leaves_out_a_group_that_they_empty),
        TEST(a_flush_lets_others_in_and_spares_what_they_put),
        TEST(flushing_a_held_cold_group_writes_little_and_spares_the_rest),
        TEST(a_flush_that_the_power_cuts_short_harms_no_other_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
