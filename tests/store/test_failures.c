/* Failed jobs, where the reference model does not reach: default and awkward targets, cold and shared
 * dead-letter queues, and a full disk. */
#include <stdio.h>

#include "queue/failures.h"
#include "store/requests.h"
#include "support/check.h"

enum { LAPSE_MS = 1500, SOURCES = 3, ROUND = 100 };

static enum op_status report(struct rig *rig, struct receipt receipt, struct failure_report failure)
{
    return rig_do(rig, (struct op){.kind = OP_RELEASE, .queue = Q, .lease = {receipt, .failure = &failure}})
        .status;
}

static enum op_status confirm_late(struct rig *rig, const char *queue, struct receipt receipt)
{
    struct op op = {
        .kind = OP_CONFIRM, .flags = OP_LAPSED_TOO, .queue = slice_of(queue), .lease.receipt = receipt};
    return rig_do(rig, op).status;
}

static void a_limit_needs_no_target_and_outlasts_its_deletion(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "max_deliveries", "1");
    assert_slice_equal(stats_of(rig, "q").dead_letter_queue, "q-dead");
    for (int round = 0; round < 2; round++) {
        put(rig, "q", "a", PLAIN);
        assert_int_equal(settle(rig, OP_RELEASE, expect(rig, OP_LEASE, "q", "a").receipt), OP_OK);
        expect(rig, OP_LEASE, "q", NULL);
        assert_int_equal(stats_of(rig, "q").dead, 1);
        assert_int_equal(rig_do(rig, (struct op){.kind = OP_DELETE, .queue = SLICE("q-dead")}).status, OP_OK);
        assert_int_equal(stats_of(rig, "q").dead, 0);
    }
}

static void the_longest_names_get_dead_letter_queues_of_their_own(void **state)
{
    (void)state;
    char name[QUEUE_NAME_MAX], first[QUEUE_NAME_MAX], second[QUEUE_NAME_MAX];
    for (size_t i = 0; i < sizeof name; i += 2) put_slice(name + i, SLICE("é"));
    struct slice one = dead_letter_name_for((struct slice){name, sizeof name}, SLICE(""), first);
    struct slice other = dead_letter_name_for((struct slice){name, sizeof name - 2}, SLICE(""), second);
    assert_true(queue_name_valid(one) && queue_name_valid(other) && !slice_equal(one, other));
    assert_false(slice_equal(dead_letter_name_for(one, SLICE(""), second), one));
}

static void a_message_that_cannot_move_is_held_back_until_it_can(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "max_deliveries", "1");
    set(rig, "q-dead", "alias_for", "elsewhere");
    put(rig, "q", "a", PLAIN);
    put(rig, "q", "b", PLAIN);
    struct receipt receipt = expect(rig, OP_LEASE, "q", "a").receipt;
    assert_int_equal(report(rig, receipt, (struct failure_report){.is_final = true}), OP_INVALID);
    assert_int_equal(settle(rig, OP_RELEASE, receipt), OP_OK);
    expect(rig, OP_TAKE, "q", "b");
    expect(rig, OP_TAKE, "q", NULL);
    set(rig, "q-dead", "alias_for", "");
    rig_advance(rig, MINUTE_MS);
    expect(rig, OP_TAKE, "q", NULL);
    expect(rig, OP_TAKE, "q-dead", "a");
}

/* Lets `rounds` times ROUND messages of each source die into "dead" by turns. Keeps the receipts of a round.
 */
static void fill_shared_queue(struct rig *rig, int rounds, struct receipt kept[SOURCES][ROUND])
{
    for (int round = 0; round < rounds; round++) {
        for (int source = 0; source < SOURCES; source++) {
            char name[16];
            snprintf(name, sizeof name, "s%d", source);
            if (round == 0)
                set(rig, name, "max_deliveries", "1"), set(rig, name, "dead_letter_queue", "dead");
            struct draft drafts[ROUND];
            for (size_t i = 0; i < ROUND; i++) drafts[i] = (struct draft){.body = SLICE("job")};
            rig_do(rig, (struct op){
                            .kind = OP_PUT, .queue = slice_of(name), .count = ROUND, .put.drafts = drafts});
            struct op lease = rig_do(
                rig,
                (struct op){.kind = OP_LEASE, .queue = slice_of(name), .count = ROUND, .fetch.lease_ms = 1});
            assert_int_equal(lease.found, ROUND);
            for (size_t i = 0; i < ROUND && round == rounds / 2; i++)
                kept[source][i] = lease.messages[i].receipt;
        }
        rig_advance(rig, LAPSE_MS);
    }
}

static void a_shared_queue_on_disk_counts_each_sources_dead_letters(void **state)
{
    enum { ROUNDS = 100, EACH = ROUNDS * ROUND };
    struct rig *rig = *state;
    struct receipt kept[SOURCES][ROUND];
    fill_shared_queue(rig, ROUNDS, kept);
    assert_int_equal(stats_of(rig, "s1").dead, EACH);
    restart_from_a_checkpoint(rig);
    assert_int_equal(
        rig_do(rig, (struct op){.kind = OP_TAKE, .queue = SLICE("dead"), .count = ROUND + 1}).found,
        ROUND + 1);
    struct op list = rig_do(rig, (struct op){.kind = OP_LIST, .queue = SLICE("s")});
    assert_int_equal(list.found, SOURCES);
    for (size_t i = 0; i < SOURCES; i++) {
        const int64_t left[SOURCES] = {EACH - ROUND, EACH - 1, EACH};
        assert_int_equal(list.queues[i].dead, left[list.queues[i].name.data[1] - '0']);
    }
    int64_t reads = rig_totals(rig).cold_reads;
    assert_int_equal(stats_of(rig, "s2").dead, EACH);
    assert_int_equal(rig_totals(rig).cold_reads, reads);

    expect(rig, OP_LEASE, "dead", "job");
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_FLUSH, .queue = SLICE("dead")}).status, OP_OK);
    assert_int_equal(stats_of(rig, "s1").dead, 1);
    assert_int_equal(stats_of(rig, "s2").dead, 0);
}

static void a_late_confirm_finds_its_dead_letter_on_disk_without_a_scan(void **state)
{
    struct rig *rig = *state;
    struct receipt kept[SOURCES][ROUND];
    fill_shared_queue(rig, 100, kept);
    restart_from_a_checkpoint(rig);
    int64_t reads = rig_totals(rig).cold_reads;
    assert_int_equal(confirm_late(rig, "s0", kept[1][7]), OP_NO_MESSAGE);
    assert_int_equal(confirm_late(rig, "s1", kept[1][7]), OP_OK);
    assert_int_equal(confirm_late(rig, "s1", kept[1][7]), OP_NO_MESSAGE);
    assert_in_range(rig_totals(rig).cold_reads - reads, 1, 2);
    restart(rig);
    assert_int_equal(stats_of(rig, "s1").dead, 100 * ROUND - 1);
}

static void a_late_confirm_wins_after_a_redrive_but_not_once_another_has_had_the_message(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "max_deliveries", "2");
    put(rig, "q", "a", PLAIN);
    struct receipt last[2];
    for (size_t life = 0; life < COUNT_OF(last); life++) {
        if (life)
            assert_int_equal(rig_do(rig, (struct op){.kind = OP_REDRIVE, .queue = SLICE("q-dead")}).number,
                             1);
        for (int try = 0; try < 2; try++) {
            last[life] = expect(rig, OP_LEASE, "q", "a").receipt;
            rig_advance(rig, LAPSE_MS);
        }
    }
    assert_int_equal(confirm_late(rig, "q", last[0]), OP_NO_MESSAGE);
    assert_int_equal(confirm_late(rig, "q", last[1]), OP_OK);
    assert_int_equal(stats_of(rig, "q").dead, 0);

    put(rig, "q", "b", PLAIN);
    struct receipt receipt = expect(rig, OP_LEASE, "q", "b").receipt;
    assert_int_equal(report(rig, receipt, (struct failure_report){.is_final = true}), OP_OK);
    expect(rig, OP_LEASE, "q-dead", "b");
    rig_advance(rig, LAPSE_MS);
    assert_int_equal(confirm_late(rig, "q", receipt), OP_NO_MESSAGE);
    assert_int_equal(stats_of(rig, "q").dead, 1);
}

static void an_age_runs_from_when_a_message_last_became_ready(void **state)
{
    struct rig *rig = *state;
    put(rig, "q", "a", (struct draft_options){.delay = 30000});
    rig_advance(rig, 38000);
    assert_int_equal(stats_of(rig, "q").oldest_age, 8000);
    restart_from_a_checkpoint(rig);
    assert_int_equal(stats_of(rig, "q").oldest_age, 8000);

    put(rig, "q", "b", PLAIN);
    expect(rig, OP_LEASE, "q", "a");
    assert_int_equal(stats_of(rig, "q").last_wait, 8000);
    rig_advance(rig, 5000);
    assert_int_equal(stats_of(rig, "q").oldest_age, 5000); /* That of b, which the lapsed a does not hide. */
    expect(rig, OP_LEASE, "q", "a");
    assert_int_equal(stats_of(rig, "q").last_wait, 4000);
}

static void a_reason_belongs_to_one_copy_and_outlasts_compaction(void **state)
{
    struct rig *rig = *state;
    set(rig, "copy", "subscribe_to", "q");
    put(rig, "q", "a", (struct draft_options){.group = SLICE("g")});
    struct slice reason = serial_body(7, FAILURE_REASON_MAX + 1);
    struct receipt receipt = expect(rig, OP_LEASE, "q", "a").receipt;
    assert_int_equal(report(rig, receipt, (struct failure_report){.reason = reason}), OP_TOO_LARGE);
    assert_int_equal(
        report(rig, receipt, (struct failure_report){.reason = serial_body(7, FAILURE_REASON_MAX)}), OP_OK);
    for (int64_t before = rig_totals(rig).bytes_compacted;
         rig_totals(rig).bytes_compacted < before + FAILURE_REASON_MAX;) {
        assert_int_equal(rig_put(rig, "filler", serial_body(1, 10000)), OP_OK);
        assert_int_equal(rig_put(rig, "survivors", SLICE("s")), OP_OK);
        rig_do(rig, (struct op){.kind = OP_TAKE, .queue = SLICE("filler")});
    }
    restart_from_a_checkpoint(rig);
    assert_int_equal(expect(rig, OP_TAKE, "copy", "a").failures.size, 0);
    struct message message = expect(rig, OP_TAKE, "q", "a");
    struct failure failure;
    assert_true(failures_next(&message.failures, &failure));
    assert_int_equal(body_serial(failure.reason), 7);
    assert_slice_equal(message.group, "g");
}

static void on_a_full_disk_a_failure_loses_only_its_reason(void **state)
{
    struct rig *rig = *state;
    rig->sim->capacity = 20 * (int64_t)RIG_SEGMENT;
    put(rig, "q", "a", PLAIN);
    while (rig_put(rig, "filler", serial_body(1, 1000)) == OP_OK) continue;
    struct receipt receipt = expect(rig, OP_LEASE, "q", "a").receipt;
    assert_int_equal(report(rig, receipt, (struct failure_report){.reason = serial_body(1, 4000)}), OP_OK);
    assert_int_equal(expect(rig, OP_TAKE, "q", "a").failures.size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_limit_needs_no_target_and_outlasts_its_deletion),
        cmocka_unit_test(the_longest_names_get_dead_letter_queues_of_their_own),
        TEST(a_message_that_cannot_move_is_held_back_until_it_can),
        TEST(a_shared_queue_on_disk_counts_each_sources_dead_letters),
        TEST(a_late_confirm_finds_its_dead_letter_on_disk_without_a_scan),
        TEST(a_late_confirm_wins_after_a_redrive_but_not_once_another_has_had_the_message),
        TEST(an_age_runs_from_when_a_message_last_became_ready),
        TEST(a_reason_belongs_to_one_copy_and_outlasts_compaction),
        TEST(on_a_full_disk_a_failure_loses_only_its_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
