/* Upgrading a folder from format 1. A folder that has stored no patch differs from that format only in its
 * headers. The black-box tests open folders that the first release wrote. */
#include "journal/format.h"
#include "journal/ledger.h"
#include "support/check.h"

/* How many segments have a whole header of this format. With `rewrite`, all are given one first. */
static size_t count_headers(struct rig *rig, uint32_t version, bool rewrite)
{
    size_t count = 0;
    for (uint32_t number = 1; number < SIM_FILES; number++) {
        struct buffer *file = sim_disk_file(rig->sim, segment_name(number).text);
        uint64_t seed;
        uint32_t found;
        if (file && rewrite) segment_header_write(file->data, rig->options.seed, version);
        count += file && segment_header_read(buffer_slice(file), &seed, &found) == HEADER_VALID &&
                 found == version;
    }
    return count;
}

static void a_power_cut_at_any_step_of_an_upgrade_loses_nothing(void **state)
{
    struct ledger *original = *state;
    for (int i = 0; i < 30; i++) assert_int_equal(ledger_put(original, 100, 100), OP_OK);
    rig_crash(original->rig, false);
    assert_true(count_headers(original->rig, 1, true) > 5);

    int64_t call = 1;
    for (bool started = false; !started; call++) {
        struct ledger copy = *original;
        copy.rig = rig_create(1);
        copy.rig->sim->dice.seed = (uint64_t)call;
        sim_disk_copy(copy.rig->sim, original->rig->sim);
        copy.rig->sim->die_at = copy.rig->sim->calls + call;
        started = rig_start(copy.rig);
        assert_true(ledger_restart(&copy, true));
        rig_crash(copy.rig, true);
        assert_int_equal(count_headers(copy.rig, 1, false), 0);
        assert_true(count_headers(copy.rig, FORMAT_VERSION, false) > 5);
        rig_destroy(copy.rig);
    }
    assert_true(call > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {LEDGER_TEST(a_power_cut_at_any_step_of_an_upgrade_loses_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
