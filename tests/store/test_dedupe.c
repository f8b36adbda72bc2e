/* Dedupe keys in bulk: through checkpoints, compaction and restarts, and at the server's limit. */
#include "support/check.h"
#include "support/rig.h"

enum { AT_ONCE = 250, MANY = 200 * AT_ONCE };

static int setup(void **state)
{
    struct rig *rig = *state = rig_create(1);
    rig->options.memory = MIB;
    rig->options.segment_size = 256 * KIB;
    return rig_start(rig) ? 0 : -1;
}

/* Puts messages with keys from `first` on and takes them again. Returns how many were duplicates, or -1 if
 * the limit refused them. */
static int64_t put_keys(struct rig *rig, const char *queue, uint32_t first, uint32_t count)
{
    static uint32_t keys[AT_ONCE];
    static struct draft drafts[AT_ONCE];
    static struct draft_options options[AT_ONCE];
    int64_t duplicates = 0;
    for (uint32_t done = 0; done < count; done += AT_ONCE) {
        struct op put = {.kind = OP_PUT,
                         .queue = slice_of(queue),
                         .count = MIN(count - done, AT_ONCE),
                         .put.drafts = drafts};
        for (uint32_t i = 0; i < put.count; i++) {
            keys[i] = first + done + i;
            options[i] = (struct draft_options){.dedupe_key = {(const char *)&keys[i], sizeof keys[i]}};
            drafts[i] = (struct draft){.body = SLICE("a job"), .options = &options[i]};
        }
        enum op_status status = rig_do(rig, put).status;
        if (status == OP_LIMIT) return -1;
        assert_int_equal(status, OP_OK);
        for (uint32_t i = 0; i < put.count; i++) duplicates += drafts[i].duplicate;
        rig_do(rig, (struct op){.kind = OP_TAKE, .queue = put.queue, .count = AT_ONCE});
    }
    return duplicates;
}

static void restart(struct rig *rig)
{
    rig_crash(rig, true);
    assert_true(rig_start(rig));
}

static void pass_through(struct rig *rig, int64_t bytes)
{
    for (; bytes > 0; bytes -= 20000) {
        assert_int_equal(rig_put(rig, "filler", serial_body(1, 20000)), OP_OK);
        rig_do(rig, (struct op){.kind = OP_TAKE, .queue = SLICE("filler")});
    }
}

static void keys_outlast_compaction_and_are_not_written_by_every_checkpoint(void **state)
{
    struct rig *rig = *state;
    for (uint32_t first = 0; first < MANY; first += 1000) {
        assert_int_equal(put_keys(rig, "q", first, 1000), 0);
        pass_through(rig, 300 * KIB);
        if (first % 7000 == 0) restart(rig);
    }
    pass_through(rig, 4 * MIB);
    int64_t written = rig_totals(rig).bytes_written;
    pass_through(rig, 10 * MIB);
    assert_in_range(rig_totals(rig).bytes_written - written, 10 * MIB, 11 * MIB);
    assert_in_range(sim_disk_used(rig->sim), 0, MANY * 64 + 12 * rig->options.segment_size);
    restart(rig);
    assert_int_equal(rig_totals(rig).dedupe_keys, MANY);
    assert_int_equal(put_keys(rig, "q", 0, MANY + 10), MANY);
}

static void expired_keys_go_and_the_rest_are_still_found(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(put_keys(rig, "q", 0, MANY), 0);
    rig_advance(rig, 4 * MINUTE_MS);
    assert_int_equal(put_keys(rig, "q", MANY, 1000), 0);
    rig_advance(rig, 2 * MINUTE_MS);
    for (int tick = 0; tick < 100; tick++) rig_advance(rig, 1);
    assert_int_equal(rig_totals(rig).dedupe_keys, 1000);
    assert_int_equal(put_keys(rig, "q", MANY - 500, 2000), 1000);
}

static void a_key_from_a_longer_window_keeps_no_others(void **state)
{
    struct rig *rig = *state;
    struct setting_pair window = {.name = SLICE("dedupe_window"), .value = SLICE("1d")};
    struct op configure = {.kind = OP_CONFIGURE, .queue = SLICE("q"), .count = 1, .pairs = &window};
    rig_do(rig, configure);
    assert_int_equal(put_keys(rig, "q", 0, 1), 0);
    window.value = SLICE("1m");
    rig_do(rig, configure);
    assert_int_equal(put_keys(rig, "q", 0, 1000), 1);
    for (int second = 0; second < 62; second++) rig_advance(rig, 1000);
    assert_int_equal(rig_totals(rig).dedupe_keys, 0);
}

static void a_deleted_queue_forgets_its_keys_at_once(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(put_keys(rig, "q", 0, MANY), 0);
    rig_do(rig, (struct op){.kind = OP_DELETE, .queue = SLICE("q")});
    assert_int_equal(put_keys(rig, "q", 0, 100), 0);
    restart(rig);
    assert_int_equal(put_keys(rig, "q", 0, 200), 100);
    for (int tick = 0; tick < 400; tick++) rig_advance(rig, 1);
    assert_int_equal(rig_totals(rig).dedupe_keys, 200);
}

static void at_the_limit_only_the_queues_that_hold_most_are_refused(void **state)
{
    struct rig *rig = *state;
    struct rulebook *book = rulebook_create();
    book->limits.dedupe_keys = 8000;
    assert_true(store_set_rulebook(rig->store, book));
    assert_int_equal(put_keys(rig, "busy", 0, 8000), 0);
    assert_int_equal(put_keys(rig, "busy", 8000, 1), -1);
    assert_int_equal(put_keys(rig, "busy", 0, 10), 10);
    uint32_t second = 0;
    while (put_keys(rig, "busy too", second, 1) == 0) second++;
    assert_int_equal(put_keys(rig, "light", 0, 20), 0);
    struct store_totals totals = rig_totals(rig);
    assert_in_range(totals.dedupe_keys, 8021, 9000);
    assert_int_equal(totals.dedupe_refusals, 2);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(keys_outlast_compaction_and_are_not_written_by_every_checkpoint),
        TEST(expired_keys_go_and_the_rest_are_still_found),
        TEST(a_key_from_a_longer_window_keeps_no_others),
        TEST(a_deleted_queue_forgets_its_keys_at_once),
        TEST(at_the_limit_only_the_queues_that_hold_most_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
