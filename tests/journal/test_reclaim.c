/* A disk that is kept full, with queues, sizes and power cuts from a seed: nothing but a put is ever refused,
 * nothing is lost, and puts resume. SAKER_FULL_DISKS sets how many seeds are tried, from SAKER_FIRST_SEED on.
 */
#include <inttypes.h>
#include <stdio.h>

#include "journal/ledger.h"
#include "support/check.h"
#include "support/dice.h"
#include "support/seeds.h"

enum { DEFAULT_DISKS = 8, MOST_QUEUES = 128, ROUNDS = 4, STEPS_PER_ROUND = 400 };

struct disk_trial {
    struct rig *rig;
    struct dice dice;
    uint32_t queues, largest_body, largest_put;
    char names[MOST_QUEUES][16];
    struct ledger ledgers[MOST_QUEUES];
};

static uint32_t one_to(struct disk_trial *trial, uint32_t most)
{
    return 1 + dice_roll(&trial->dice, most);
}

static struct ledger *any_queue(struct disk_trial *trial)
{
    return &trial->ledgers[dice_roll(&trial->dice, trial->queues)];
}

static void expect_served(const struct disk_trial *trial, enum op_status status)
{
    bool cut = status == OP_UNAVAILABLE && sim_disk_is_dead(trial->rig->sim);
    if (status != OP_OK && status != OP_EMPTY && !cut)
        fail_msg("seed %" PRIu64 ": %s", trial->dice.seed, op_status_name(status));
}

static bool put_some(struct disk_trial *trial)
{
    enum op_status status = ledger_put(any_queue(trial), one_to(trial, trial->largest_put),
                                       3 + one_to(trial, trial->largest_body));
    if (status != OP_DISK_FULL) expect_served(trial, status);
    return status == OP_OK;
}

/* It stores little, but leaves a whole page to be stored again. */
static void lease_and_let_lapse(struct disk_trial *trial)
{
    struct op lease = {
        .kind = OP_LEASE, .queue = slice_of(any_queue(trial)->queue), .count = one_to(trial, 8)};
    expect_served(trial, rig_do(trial->rig, lease).status);
}

static void work_until_the_power_is_cut(struct disk_trial *trial)
{
    struct rig *rig = trial->rig;
    rig->sim->die_at = rig->sim->calls + one_to(trial, 4 * STEPS_PER_ROUND);
    for (int step = 0; step < STEPS_PER_ROUND && !sim_disk_is_dead(rig->sim); step++) {
        uint32_t choice = one_to(trial, 16);
        if (choice <= 5)
            put_some(trial);
        else if (choice <= 10)
            lease_and_let_lapse(trial);
        else if (choice <= 15)
            expect_served(trial, ledger_take(any_queue(trial), one_to(trial, trial->largest_put)));
        else
            rig_advance(rig, 1000);
    }
    rig_crash(rig, true);
    assert_true(rig_start(rig));
    for (uint32_t i = 0; i < trial->queues; i++) assert_true(ledger_audit(&trial->ledgers[i]));
}

/* A queue at a time, so that no segment dies until late. */
static void drain(struct disk_trial *trial)
{
    for (struct ledger *ledger = trial->ledgers; ledger < trial->ledgers + trial->queues; ledger++)
        while (ledger->taken < ledger->put)
            expect_served(trial, ledger_take(ledger, one_to(trial, trial->largest_put)));
}

static void try_disk(uint64_t seed)
{
    static struct disk_trial trial;
    struct rig *rig = rig_create(seed);
    trial = (struct disk_trial){.rig = rig, .dice.seed = seed};
    int64_t segment_size = 128 * KIB << one_to(&trial, 2);
    rig->options.segment_size = segment_size;
    rig->options.memory = 32 * KIB << one_to(&trial, 6);
    rig->sim->capacity = (2 + one_to(&trial, 10)) * segment_size;
    trial.queues = one_to(&trial, dice_one_in(&trial.dice, 2) ? 4 : MOST_QUEUES);
    trial.largest_body = 2U << one_to(&trial, 15);
    trial.largest_put = MIN(1 + 20000 / trial.largest_body, 200);
    for (uint32_t i = 0; i < trial.queues; i++) {
        snprintf(trial.names[i], sizeof trial.names[i], "q%" PRIu32, i);
        trial.ledgers[i] = (struct ledger){.rig = rig, .queue = trial.names[i]};
    }
    assert_true(rig_start(rig));
    for (int round = 0; round < ROUNDS; round++) {
        while (put_some(&trial)) continue;
        work_until_the_power_is_cut(&trial);
    }
    drain(&trial);
    rig_advance(rig, 3000);
    if (!put_some(&trial)) fail_msg("seed %" PRIu64 ": an empty store refuses puts", seed);
    rig_destroy(rig);
}

static void a_disk_that_is_kept_full_goes_on_draining(void **state)
{
    (void)state;
    struct seeds seeds = seeds_from_environment("SAKER_FULL_DISKS", DEFAULT_DISKS);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) try_disk(seed);
}

/* With these seeds, the power is cut several times before any segment can be freed. */
static void crashes_do_not_spend_the_headroom_on_storing_pages_again(void **state)
{
    (void)state;
    try_disk(1839);
    try_disk(5780);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_disk_that_is_kept_full_goes_on_draining),
        cmocka_unit_test(crashes_do_not_spend_the_headroom_on_storing_pages_again)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
