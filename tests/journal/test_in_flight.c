/* Several clients put to and take from one queue on a slow disk, where commits overlap and end in any order.
 * Whenever the power is cut or a sync fails, what is left must be an unbroken run of the log that covers all
 * that was acknowledged. */
#include <inttypes.h>
#include <stdlib.h>

#include "journal/peek.h"
#include "support/check.h"
#include "support/seeds.h"

enum { DEFAULT_CUTS = 600, CUTS_PER_FOLDER = 50, MOST_PUT = 3, LARGEST = 3000, DEEPEST = 4 };

struct caller {
    struct op op;
    struct draft drafts[MOST_PUT];
    char bodies[MOST_PUT][LARGEST];
    bool busy;
};

struct trial {
    struct rig *rig;
    struct dice dice;
    struct caller callers[RIG_CLIENTS];
    int depth;
    /* Since the start, when the queue was empty. Ids are counted from the first that was given out. */
    int64_t first_id, put, taken, takes_sent;
    bool is_overtaken; /* A commit is on disk, and an earlier one is not. */
    bool speed_changes;
};

static void account(struct trial *trial, struct caller *caller)
{
    const struct op *op = &caller->op;
    caller->busy = false;
    if (op->status != OP_OK) return;
    if (op->kind == OP_PUT)
        trial->put = MAX(trial->put, op->put.drafts[op->count - 1].id + 1 - trial->first_id);
    else
        trial->taken = MAX(trial->taken, op->messages[op->found - 1].receipt.id + 1 - trial->first_id);
}

static void send_some(struct trial *trial, size_t client)
{
    struct caller *caller = &trial->callers[client];
    if (trial->rig->clients[client].out) return;
    if (caller->busy) account(trial, caller);
    uint32_t count = 1 + dice_roll(&trial->dice, MOST_PUT);
    caller->op = (struct op){
        .kind = dice_one_in(&trial->dice, 3) ? OP_TAKE : OP_PUT, .queue = SLICE("q"), .count = count};
    if (caller->op.kind == OP_TAKE) trial->takes_sent += count;
    if (caller->op.kind == OP_PUT) caller->op.put.drafts = caller->drafts;
    for (size_t i = 0; i < count; i++) {
        struct slice body = serial_body(1 + (uint32_t)client, 8 + dice_roll(&trial->dice, LARGEST - 8));
        caller->drafts[i] =
            (struct draft){.body = {memcpy(caller->bodies[i], body.data, body.size), body.size}};
    }
    caller->busy = true;
    rig_send(trial->rig, client, &caller->op, 1);
}

static bool has_been_overtaken(const struct journal *journal)
{
    for (size_t i = 1; i < journal->in_flight_count; i++)
        if (journal->in_flight[i]->has_ended) return true;
    return false;
}

/* The journal's estimate jumps too, so that it changes its ways at any moment. */
static void change_speed(struct trial *trial)
{
    int64_t latency = dice_one_in(&trial->dice, 2) ? NS_PER_MS / 10 : NS_PER_MS;
    trial->rig->sim->sync_ns = latency;
    struct disk_speed *speed = &peek_journal(trial->rig)->speed;
    speed->on[BLOCKS_UNKNOWN].latency = speed->on[BLOCKS_WRITTEN].latency = latency;
    speed->on[BLOCKS_NEW].latency = 3 * latency;
}

static void go_on(struct trial *trial, uint32_t steps)
{
    while (steps-- > 0 && !sim_disk_is_dead(trial->rig->sim)) {
        if (dice_one_in(&trial->dice, 3)) send_some(trial, dice_roll(&trial->dice, RIG_CLIENTS));
        if (trial->speed_changes && dice_one_in(&trial->dice, 100)) change_speed(trial);
        trial->is_overtaken = has_been_overtaken(peek_journal(trial->rig));
        saker_sim_step(trial->rig->runtime);
    }
}

static void meanwhile(void *context)
{
    struct trial *trial = context;
    if (trial->depth == DEEPEST) return;
    trial->depth++;
    go_on(trial, dice_roll(&trial->dice, 30));
    trial->depth--;
}

/* Ends with the store stopped, by a sync that fails or by a disk that dies. */
static void work(struct trial *trial)
{
    struct rig *rig = trial->rig;
    *(dice_one_in(&trial->dice, 5) ? &rig->sim->fail_at : &rig->sim->die_at) =
        rig->sim->calls + 1 + dice_roll(&trial->dice, 400);
    if (!rig->sim->die_at) rig->sim->die_at = rig->sim->fail_at + 50;
    rig->sim->meanwhile = meanwhile;
    while (!sim_disk_is_dead(rig->sim) && saker_alive(rig->runtime, rig->store->actor)) go_on(trial, 1);
    rig->sim->meanwhile = NULL;
    for (size_t client = 0; client < RIG_CLIENTS; client++) {
        struct caller *caller = &trial->callers[client];
        if (caller->busy && !rig->clients[client].out) account(trial, caller);
        caller->busy = false;
    }
}

/* Neither the padding between commits nor a gap at the end is damage. */
static void check_folder(struct rig *rig)
{
    struct inspection inspection = {0};
    if (!journal_check(&rig->sim->disk, &inspection, &rig->error)) fail_msg("%s", rig->error.text);
    assert_int_equal(inspection.damaged, 0);
}

/* Takes all that is left. */
static bool audit(struct trial *trial)
{
    struct rig *rig = trial->rig;
    if (!rig_start(rig) || rig_totals(rig).damaged) return false;
    struct op left = rig_do(rig, (struct op){.kind = OP_TAKE, .queue = SLICE("q"), .count = 10000});
    int64_t first = left.found ? left.messages->receipt.id - trial->first_id : 0;
    for (size_t i = 0; i < left.found; i++)
        if (left.messages[i].receipt.id != trial->first_id + first + (int64_t)i ||
            !body_serial(left.messages[i].body))
            return false;
    bool is_whole =
        left.found ? first >= trial->taken && first <= trial->takes_sent && first + left.found >= trial->put
                   : trial->put <= trial->takes_sent;
    trial->first_id = peek_journal(rig)->model->next_id;
    trial->put = trial->taken = trial->takes_sent = 0;
    return is_whole;
}

struct cut_tally {
    int64_t cuts, overtaken, direct_writes;
};

static struct cut_tally cut_power(int64_t wanted, void (*prepare)(struct trial *))
{
    static struct trial trial;
    struct cut_tally tally = {0};
    for (uint64_t seed = 1; tally.cuts < wanted; seed++) {
        trial = (struct trial){.rig = rig_create(seed), .dice.seed = seed};
        trial.rig->options.segment_size = 256 * KIB;
        trial.rig->sim->context = &trial;
        prepare(&trial);
        assert_true(audit(&trial));
        for (int64_t end = tally.cuts + CUTS_PER_FOLDER; tally.cuts < end;) {
            work(&trial);
            bool power_cut = !dice_one_in(&trial.dice, 5);
            tally.cuts += power_cut;
            tally.overtaken += power_cut && trial.is_overtaken;
            rig_crash(trial.rig, power_cut);
            check_folder(trial.rig);
            if (!audit(&trial))
                fail_msg("seed %" PRIu64 ", cut %" PRId64 ": %s", seed, tally.cuts, trial.rig->error.text);
        }
        tally.direct_writes += trial.rig->sim->direct_writes;
        rig_destroy(trial.rig);
    }
    return tally;
}

static void make_disk_slow(struct trial *trial)
{
    trial->rig->sim->sync_ns = (1 + dice_roll(&trial->dice, 5)) * NS_PER_MS;
}

static void make_disk_changeable(struct trial *trial)
{
    trial->speed_changes = true;
}

static void a_cut_among_commits_in_flight_loses_nothing_acknowledged(void **state)
{
    (void)state;
    struct cut_tally tally =
        cut_power(number_from_environment("SAKER_POWER_CUTS", DEFAULT_CUTS), make_disk_slow);
    assert_true(tally.overtaken > tally.cuts / 10);
    assert_int_equal(tally.direct_writes, 0);
}

/* The simulated disk itself fails the test if a direct write has company. */
static void nor_does_one_as_the_disk_changes_between_direct_and_overlapping_commits(void **state)
{
    (void)state;
    struct cut_tally tally =
        cut_power(number_from_environment("SAKER_POWER_CUTS", DEFAULT_CUTS), make_disk_changeable);
    assert_true(tally.overtaken > tally.cuts / 50);
    assert_true(tally.direct_writes > tally.cuts);
}

static void padding_does_not_keep_small_commits_direct(void **state)
{
    struct rig *rig = *state = rig_create(1);
    rig->options.segment_size = 4 * MIB;
    rig->sim->sync_ns = NS_PER_MS / 10;
    assert_true(rig_start(rig));
    for (int i = 0; i < 20; i++) assert_int_equal(rig_put(rig, "q", serial_body(1, 40 * KIB)), OP_OK);
    assert_true(rig->sim->direct_writes > 0);
    for (int i = 0; i < 100; i++) assert_int_equal(rig_put(rig, "q", serial_body(1, DISK_BLOCK)), OP_OK);
    int64_t before = rig_totals(rig).bytes_written;
    assert_int_equal(rig_put(rig, "q", serial_body(1, DISK_BLOCK)), OP_OK);
    assert_in_range(rig_totals(rig).bytes_written - before, DISK_BLOCK, DISK_BLOCK + SIM_SECTOR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_among_commits_in_flight_loses_nothing_acknowledged),
        cmocka_unit_test_teardown(padding_does_not_keep_small_commits_direct, rig_teardown),
        cmocka_unit_test(nor_does_one_as_the_disk_changes_between_direct_and_overlapping_commits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
