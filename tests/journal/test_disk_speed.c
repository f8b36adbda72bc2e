/* What the journal decides from the times of its writes, on disks of each kind. */
#include "journal/disk_speed.h"
#include "journal/journal.h"
#include "support/check.h"

enum { MICROSECOND = 1000, SMALL = 600, NS_PER_BYTE = 2 /* 500 MB a second. */ };

/* After a start, and then a load of commits of this size. Bytes go twice while written blocks are being made.
 */
static struct disk_speed measure(int64_t latency, enum blocks blocks, int64_t bytes)
{
    struct disk_speed speed = {0};
    disk_speed_note_write(&speed,
                          (struct disk_sample){.blocks = BLOCKS_NEW, .bytes = SMALL, .time = 3 * latency});
    int64_t time =
        blocks == BLOCKS_NEW ? 3 * latency + NS_PER_BYTE * bytes : latency + 2 * (NS_PER_BYTE * bytes);
    for (int i = 0; i < 100; i++)
        disk_speed_note_commit(&speed, (struct disk_sample){.blocks = blocks, .bytes = bytes, .time = time});
    return speed;
}

static unsigned in_flight(const struct disk_speed *speed, enum blocks blocks)
{
    return commits_worth_overlapping(speed, blocks, COMMITS_IN_FLIGHT_MAX);
}

static void a_fast_disk_commits_inline_and_a_slow_one_overlaps(void **state)
{
    (void)state;
    struct disk_speed fast = measure(100 * (int64_t)MICROSECOND, BLOCKS_WRITTEN, SMALL);
    assert_int_equal(commit_length(&fast, BLOCKS_WRITTEN, SMALL), COMMIT_SHORT);
    assert_int_not_equal(commit_length(&fast, BLOCKS_WRITTEN, 4 * MIB), COMMIT_SHORT);
    assert_int_equal(in_flight(&fast, BLOCKS_WRITTEN), 1);

    struct disk_speed slow = measure(NS_PER_MS, BLOCKS_WRITTEN, SMALL);
    assert_int_equal(commit_length(&slow, BLOCKS_WRITTEN, SMALL), COMMIT_LONG);
    assert_false(is_large_commit(&slow, BLOCKS_WRITTEN, SMALL));
    assert_in_range(in_flight(&slow, BLOCKS_WRITTEN), 4, COMMITS_IN_FLIGHT_MAX);
    assert_int_equal(in_flight(&slow, BLOCKS_NEW), 1);
}

static void jitter_does_not_make_a_modest_commit_large(void **state)
{
    (void)state;
    struct disk_speed speed = measure(300 * (int64_t)MICROSECOND, BLOCKS_WRITTEN, SMALL);
    struct disk_sample late = {.blocks = BLOCKS_WRITTEN, .bytes = 20 * KIB, .time = NS_PER_MS};
    for (int i = 0; i < 20; i++) disk_speed_note_commit(&speed, late);
    assert_false(is_large_commit(&speed, BLOCKS_WRITTEN, 20 * KIB));
    assert_true(is_large_commit(&speed, BLOCKS_WRITTEN, MIB));
}

static void blocks_are_written_twice_only_while_that_saves_time(void **state)
{
    (void)state;
    for (int64_t latency = 100 * (int64_t)MICROSECOND; latency <= 10 * NS_PER_MS; latency *= 10) {
        int64_t break_even = 2 * latency / NS_PER_BYTE;
        for (enum blocks blocks = BLOCKS_NEW; blocks <= BLOCKS_WRITTEN; blocks++) {
            struct disk_speed light = measure(latency, blocks, break_even / 4 * 3);
            struct disk_speed heavy = measure(latency, blocks, break_even / 4 * 5);
            assert_true(is_worth_prewriting(&light));
            assert_false(is_worth_prewriting(&heavy));
        }
    }
}

static void only_a_fast_disk_is_written_past_the_cache(void **state)
{
    (void)state;
    for (enum blocks blocks = BLOCKS_NEW; blocks <= BLOCKS_WRITTEN; blocks++) {
        struct disk_speed busy = measure(100 * (int64_t)MICROSECOND, blocks, 256 * KIB);
        assert_true(is_worth_writing_direct(&busy, blocks, SMALL));
        assert_int_equal(in_flight(&busy, blocks), 1);
        struct disk_speed quiet = measure(100 * (int64_t)MICROSECOND, blocks, SMALL);
        assert_false(is_worth_writing_direct(&quiet, blocks, SMALL));
        assert_true(is_worth_writing_direct(&quiet, blocks, MIB));
        struct disk_speed saturated = measure(100 * (int64_t)MICROSECOND, blocks, 4 * MIB);
        assert_false(is_worth_writing_direct(&saturated, blocks, MIB));
        struct disk_speed slow = measure(NS_PER_MS, blocks, 256 * KIB);
        assert_false(is_worth_writing_direct(&slow, blocks, MIB));
    }
    assert_false(is_worth_writing_direct(&(struct disk_speed){0}, BLOCKS_NEW, MIB));
}

static void one_stall_passes_and_a_lasting_change_is_followed(void **state)
{
    (void)state;
    struct disk_speed speed = measure(100 * (int64_t)MICROSECOND, BLOCKS_WRITTEN, SMALL);
    struct disk_sample sample = {.blocks = BLOCKS_WRITTEN, .bytes = SMALL, .time = 1000 * NS_PER_MS};
    disk_speed_note_commit(&speed, sample);
    assert_int_equal(commit_length(&speed, BLOCKS_WRITTEN, SMALL), COMMIT_VERY_LONG);
    assert_int_equal(in_flight(&speed, BLOCKS_WRITTEN), 1);
    const int64_t times[] = {100 * (int64_t)MICROSECOND, 5 * NS_PER_MS, 100 * (int64_t)MICROSECOND};
    for (size_t at = 0; at < COUNT_OF(times); at++) {
        sample.time = times[at];
        for (int i = 0; i < 200; i++) disk_speed_note_commit(&speed, sample);
        assert_int_equal(commit_length(&speed, BLOCKS_WRITTEN, SMALL),
                         at == 1 ? COMMIT_VERY_LONG : COMMIT_SHORT);
        assert_int_equal(in_flight(&speed, BLOCKS_WRITTEN), at == 1 ? COMMITS_IN_FLIGHT_MAX : 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fast_disk_commits_inline_and_a_slow_one_overlaps),
        cmocka_unit_test(jitter_does_not_make_a_modest_commit_large),
        cmocka_unit_test(blocks_are_written_twice_only_while_that_saves_time),
        cmocka_unit_test(only_a_fast_disk_is_written_past_the_cache),
        cmocka_unit_test(one_stall_passes_and_a_lasting_change_is_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
