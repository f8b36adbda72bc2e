/* Random workloads of every operation on the real store, held to the reference through crashes and power
 * cuts. SAKER_POWER_CUTS sets how many the long test makes. */
#include <inttypes.h>

#include "store/workload.h"
#include "support/check.h"
#include "support/rig.h"
#include "support/seeds.h"

enum { CUTS_PER_FOLDER = 25, DEFAULT_CUTS = 250 };

struct trial {
    struct rig *rig;
    struct workload *workload;
    int64_t power_cuts, checkpoints, compacted, cold_reads;
};

static void run_on_rig(void *rig, size_t session, struct op *ops, size_t count)
{
    rig_send(rig, session, ops, count);
    rig_await(rig, session);
}

static struct trial begin_trial(uint64_t seed)
{
    struct trial trial = {.rig = rig_create(seed), .workload = workload_create(seed, rig_wall_clock())};
    trial.rig->make_rulebook = reference_rulebook;
    trial.rig->options.memory = seed % 3 == 0 ? 4 * MIB : seed % 3 == 1 ? 64 * KIB : 16 * KIB;
    trial.rig->sim->sync_ns = seed % 2 ? NS_PER_MS : 0;
    trial.workload->run = run_on_rig;
    trial.workload->context = trial.rig;
    return trial;
}

static void end_trial(struct trial *trial)
{
    rig_destroy(trial->rig);
    workload_destroy(trial->workload);
}

static enum verdict take_turn(struct trial *trial)
{
    struct workload *workload = trial->workload;
    if (sim_disk_is_dead(trial->rig->sim)) return STORE_STOPPED;
    if (dice_one_in(&workload->dice, 40)) return workload_compare(workload);
    if (!dice_one_in(&workload->dice, 3)) return workload_step(workload);
    int64_t now = MIN(reference_next_event(&workload->reference), workload->reference.now + 500);
    rig_advance(trial->rig, now - rig_wall_clock());
    return workload_advance(workload, now);
}

static enum verdict boot(struct trial *trial)
{
    struct rig *rig = trial->rig;
    if (!rig_start(rig)) {
        trial->workload->error = rig->error;
        return sim_disk_is_dead(rig->sim) ? STORE_STOPPED : DISAGREES;
    }
    rig_run_until_idle(rig);
    enum verdict verdict = workload_recover(trial->workload);
    if (verdict != AGREES || rig_totals(rig).damaged == 0) return verdict;
    error_set(&trial->workload->error, "a crash was taken for damage");
    return DISAGREES;
}

/* Starts the store and works it until that many turns are done or the disk has died. */
static bool live(struct trial *trial, int turns, int64_t disk_calls)
{
    struct rig *rig = trial->rig;
    rig->sim->die_at = disk_calls ? rig->sim->calls + disk_calls : 0;
    enum verdict verdict = boot(trial);
    for (int turn = 0; turn < turns && verdict == AGREES; turn++) {
        verdict = take_turn(trial);
        if (turn % 16 || verdict != AGREES) continue;
        struct store_totals totals = rig_totals(rig);
        trial->checkpoints += totals.checkpoints;
        trial->compacted += totals.bytes_compacted;
        trial->cold_reads += totals.cold_reads;
    }
    if (verdict != STORE_STOPPED || sim_disk_is_dead(rig->sim)) return verdict != DISAGREES;
    return error_set(&trial->workload->error, "the store stopped though the disk was well");
}

static bool survives_crashes(struct trial *trial, int64_t power_cuts)
{
    struct dice *dice = &trial->workload->dice;
    while (trial->power_cuts < power_cuts) {
        if (!live(trial, 400, 1 + dice_roll(dice, dice_one_in(dice, 4) ? 100 : 1500))) return false;
        bool power_cut = !dice_one_in(dice, 4);
        trial->power_cuts += power_cut;
        rig_crash(trial->rig, power_cut);
    }
    return live(trial, 0, 0);
}

static void store_agrees_with_the_reference_across_clean_restarts(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct trial trial = begin_trial(seed);
        for (int restart = 0; restart < 4; restart++) {
            if (!live(&trial, 500, 0)) fail_msg("seed %" PRIu64 ": %s", seed, trial.workload->error.text);
            rig_close(trial.rig);
        }
        assert_true(trial.checkpoints > 0 && trial.compacted > 0 && trial.cold_reads > 0);
        end_trial(&trial);
    }
}

static void random_power_cuts_lose_nothing_acknowledged(void **state)
{
    (void)state;
    int64_t wanted = number_from_environment("SAKER_POWER_CUTS", DEFAULT_CUTS);
    for (uint64_t seed = 100; wanted > 0; seed++, wanted -= CUTS_PER_FOLDER) {
        struct trial trial = begin_trial(seed);
        if (!survives_crashes(&trial, CUTS_PER_FOLDER))
            fail_msg("seed %" PRIu64 ", cut %" PRId64 ": %s", seed, trial.power_cuts,
                     trial.workload->error.text);
        end_trial(&trial);
    }
}

/* One workload, cut short at each of its disk calls in turn, and then at each call of the recovery. */
static void a_power_cut_at_every_step_loses_nothing_acknowledged(void **state)
{
    (void)state;
    bool interrupted = true;
    int64_t call = 1;
    for (; interrupted; call++) {
        struct trial trial = begin_trial(7);
        bool survived = live(&trial, 100, call);
        interrupted = sim_disk_is_dead(trial.rig->sim);
        rig_crash(trial.rig, true);
        survived = survived && live(&trial, 0, 1 + call % 60);
        rig_crash(trial.rig, true);
        if (!survived || !live(&trial, 3, 0))
            fail_msg("call %" PRId64 ": %s", call, trial.workload->error.text);
        end_trial(&trial);
    }
    assert_true(call > 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(store_agrees_with_the_reference_across_clean_restarts),
        cmocka_unit_test(a_power_cut_at_every_step_loses_nothing_acknowledged),
        cmocka_unit_test(random_power_cuts_lose_nothing_acknowledged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
