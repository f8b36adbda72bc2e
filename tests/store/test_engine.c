/* Random workloads on nodes that share an engine, held to the reference while owners are killed, closed and
 * paused, calls and frames go astray, and lagging replicas are promoted.
 * SAKER_FLEETS sets how many seeds are tried, from SAKER_FIRST_SEED on. Odd seeds have a Cluster. */
#include "store/fleet.h"
#include "store/redis_process.h"
#include "store/workload.h"
#include "support/check.h"
#include "support/seeds.h"

enum {
    DEFAULT_FLEETS = 6,
    TURNS = 20,
    HELD_SEGMENTS = 2, /* From which an owner can mend a failover's losses. */
    SEEDS_TO_NOTICE = 60,
};

struct trial {
    struct fleet *fleet;
    struct workload *workload;
    struct fleet_node *through; /* Or NULL: a session keeps to one node if it may have open reads. */
    int64_t refusals;
};

/* What all of a test's trials met, to show that they tried what they claim to. */
struct fault_counts {
    int64_t mishaps, stalls, refusals, refused_appends, failed_calls, late_calls, dropped, repeated, broken,
        lost_writes;
};

static void run_on_fleet(void *context, size_t session, struct op *ops, size_t count)
{
    struct trial *trial = context;
    struct fleet_node *node = trial->through;
    if (!node && (trial->workload->durable_only || session == SESSIONS))
        node = fleet_pick(trial->fleet, NULL);
    if (!node) node = &trial->fleet->nodes[session % NODES];
    fleet_send(node, session, ops, count);
    fleet_await(node, session);
}

static enum verdict settle(struct trial *trial)
{
    if (fleet_settle(trial->fleet)) return AGREES;
    error_set(&trial->workload->error, "%s",
              trial->fleet->has_failed_node ? "a node stopped by itself"
                                            : "no owner serves, though all is calm");
    return STORE_STOPPED;
}

static struct trial *begin_trial(uint64_t seed, bool timeless)
{
    struct trial *trial = calloc(1, sizeof *trial);
    assert_non_null(trial);
    trial->fleet = fleet_create(seed, seed % 2);
    trial->fleet->make_rulebook = reference_rulebook;
    trial->fleet->options.memory = seed % 3 == 0 ? 4 * MIB : seed % 3 == 1 ? 64 * KIB : 16 * KIB;
    fleet_start(trial->fleet);
    assert_true(fleet_settle(trial->fleet));
    struct workload *workload = trial->workload = workload_create(seed, trial->fleet->engine.now);
    workload->run = run_on_fleet;
    workload->context = trial;
    workload->timeless = workload->durable_only = timeless;
    error_set(&workload->error, "a request was refused for no good reason");
    return trial;
}

static void end_trial(struct trial *trial, struct fault_counts *counts)
{
    const struct sim_engine *engine = &trial->fleet->engine;
    counts->mishaps += trial->fleet->mishaps;
    counts->stalls += trial->fleet->stalls;
    counts->refusals += trial->refusals;
    counts->refused_appends += engine->refused_appends;
    counts->failed_calls += engine->failed_calls;
    counts->late_calls += engine->late_calls;
    counts->dropped += engine->pubsub.dropped;
    counts->repeated += engine->pubsub.repeated;
    counts->broken += engine->pubsub.broken;
    counts->lost_writes += engine->lost_writes;
    fleet_destroy(trial->fleet);
    workload_destroy(trial->workload);
    free(trial);
}

static enum verdict take_turn(struct trial *trial)
{
    struct workload *workload = trial->workload;
    if (dice_one_in(&workload->dice, 30)) return workload_compare(workload);
    if (workload->timeless || !dice_one_in(&workload->dice, 3)) return workload_step(workload);
    int64_t now = MIN(reference_next_event(&workload->reference), workload->reference.now + 500);
    fleet_advance(trial->fleet, now - trial->fleet->engine.now);
    return workload_advance(workload, now);
}

static enum verdict take_turns(struct trial *trial, uint32_t turns)
{
    enum verdict verdict = AGREES;
    while (verdict == AGREES && turns--) verdict = take_turn(trial);
    return verdict;
}

static bool reports_damage(struct trial *trial)
{
    struct op list = fleet_do(fleet_pick(trial->fleet, NULL), (struct op){.kind = OP_LIST});
    assert_int_equal(list.status, OP_OK);
    return list.totals->damaged > 0;
}

static enum verdict check_all(struct trial *trial)
{
    enum verdict verdict = workload_compare(trial->workload);
    if (verdict != AGREES || !reports_damage(trial)) return verdict;
    error_set(&trial->workload->error, "damage is reported, though nothing was lost");
    return DISAGREES;
}

/* Afterwards another node owns, and has read the journal from the engine. */
static enum verdict replace_owner(struct trial *trial)
{
    struct fleet *fleet = trial->fleet;
    struct fleet_node *owner = fleet_owner(fleet);
    switch (dice_roll(&fleet->dice, 5)) {
    case 0: fleet_pause(owner, HOUR_MS); break;
    case 1:
    case 2: fleet_close(owner); break;
    default: fleet_kill(owner);
    }
    enum verdict verdict = settle(trial);
    if (owner->store) fleet_pause(owner, 0);
    fleet_start(fleet);
    return verdict == AGREES ? settle(trial) : verdict;
}

/* No timer runs while there is no owner. The next one does at once all that has come due, in no promised
 * order. That shows in which expired messages have left, and in the order of dead letters if there are
 * several. */
static enum verdict remove_what_depends_on_timers(struct workload *workload)
{
    enum verdict verdict =
        workload_do(workload, (struct action){.kind = OP_FLUSH, .queue = BRIEF, .on = true});
    if (verdict == AGREES) verdict = workload_compare(workload); /* For the ids. */
    const struct plain_queue *jobs = &workload->reference.queues[JOBS];
    for (size_t at = jobs->count, dying = 0; verdict == AGREES && at-- > 0;) {
        const struct plain_message *job = &jobs->messages[at];
        if (job->state == MESSAGE_LEASED && !job->open && job->deliveries >= MAX_DELIVERIES && dying++)
            verdict =
                workload_do(workload, (struct action){.kind = OP_REMOVE, .queue = JOBS, .subject = *job});
    }
    return verdict;
}

/* With leases, delays, dedupe keys and open reads, and the time checked to the millisecond. */
static enum verdict replace_owner_in_time(struct trial *trial)
{
    struct workload *workload = trial->workload;
    struct reference *reference = &workload->reference;
    enum verdict verdict = remove_what_depends_on_timers(workload);
    if (verdict == AGREES) verdict = replace_owner(trial);
    while (reference->now < trial->fleet->engine.now)
        reference_advance(reference, MIN(reference_next_event(reference), trial->fleet->engine.now));
    if (verdict == AGREES) verdict = workload_recover(workload);
    for (size_t session = 0; verdict == AGREES && session < SESSIONS; session++)
        verdict = workload_do(workload, (struct action){.kind = OP_END_SESSION, .session = session});
    return verdict;
}

static void nodes_agree_with_the_reference_across_changes_of_owner(void **state)
{
    (void)state;
    struct seeds seeds = seeds_from_environment("SAKER_FLEETS", DEFAULT_FLEETS);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        struct trial *trial = begin_trial(seed, false);
        for (int owner = 0; owner < 4; owner++)
            if (take_turns(trial, 4 * TURNS) != AGREES || replace_owner_in_time(trial) != AGREES ||
                check_all(trial) != AGREES)
                fail_msg("seed %" PRIu64 ", owner %d: %s", seed, owner, trial->workload->error.text);
        end_trial(trial, &(struct fault_counts){0});
    }
}

/* Episodes of trouble. Each begins with every node up, and one of them serving. */

struct weather {
    struct call_faults calls;
    struct bus_faults buses;
    uint32_t mishaps; /* In one turn of so many. */
};

static void set_weather(struct fleet *fleet, struct weather weather)
{
    fleet->engine.faults = weather.calls;
    fleet->engine.pubsub.faults = weather.buses;
    fleet->steps_to_mishap =
        dice_strikes(&fleet->dice, weather.mishaps) ? 1 + dice_roll(&fleet->dice, 25) : 0;
}

/* A refused batch can land for as long as the owner that has it is the owner, but no longer. So a paused
 * owner is let finish, while one that has been replaced stays paused, to do what harm it can later. */
static enum verdict recover(struct trial *trial)
{
    struct fleet *fleet = trial->fleet;
    trial->refusals++;
    set_weather(fleet, (struct weather){0});
    struct fleet_node *owner = fleet_owner(fleet);
    if (owner) fleet_pause(owner, 0);
    fleet_start(fleet);
    enum verdict verdict = settle(trial);
    return verdict == AGREES ? workload_recover(trial->workload) : verdict;
}

static enum verdict endure(struct trial *trial, struct weather weather)
{
    enum verdict verdict = AGREES;
    for (int turn = 0; turn < TURNS && verdict == AGREES; turn++) {
        fleet_start(trial->fleet);
        set_weather(trial->fleet, weather);
        verdict = take_turn(trial);
        if (verdict == STORE_STOPPED) verdict = recover(trial);
    }
    return verdict;
}

static enum verdict storm(struct trial *trial)
{
    static const struct weather weathers[] = {
        {.mishaps = 4},
        {.calls = {.failures = 20, .retries = 8}},
        {.calls.stalls = 15},
        {.buses = {.drops = 8, .repeats = 3, .breaks = 20}},
        {{.failures = 60, .retries = 15, .stalls = 40}, {.drops = 15, .repeats = 5, .breaks = 100}, 6},
    };
    return endure(trial, weathers[dice_roll(&trial->fleet->dice, COUNT_OF(weathers))]);
}

/* The owner sleeps through its replacement and its successor's work, and wakes with a request in its mailbox.
 */
static enum verdict wake_replaced_owner(struct trial *trial)
{
    struct fleet *fleet = trial->fleet;
    struct fleet_node *owner = fleet_owner(fleet);
    fleet_pause(owner, HOUR_MS);
    enum verdict verdict = settle(trial);
    if (verdict == AGREES) verdict = take_turns(trial, 1 + dice_roll(&fleet->dice, TURNS / 2));
    if (verdict != AGREES) return verdict;
    fleet_pause(owner, 0);
    trial->through = owner;
    verdict =
        dice_one_in(&fleet->dice, 2) ? workload_compare(trial->workload) : workload_step(trial->workload);
    trial->through = NULL;
    return verdict == STORE_STOPPED ? recover(trial) : verdict;
}

/* Nobody hears the owner, which is well and keeps its lease by writing. Its successor is asked for a change
 * as soon as it has claimed, and then the former owner for a read. */
static enum verdict usurp_busy_owner(struct trial *trial)
{
    enum { WRITE_EVERY_MS = 100 };
    struct fleet *fleet = trial->fleet;
    struct fleet_node *owner = trial->through = fleet_owner(fleet);
    int64_t claims = fleet->engine.claims, deadline = fleet->engine.now + 2 * fleet->engine.url.timeout;
    enum verdict verdict = AGREES;
    fleet->engine.pubsub.faults.drops = 1;
    while (verdict == AGREES && fleet->engine.claims == claims) {
        assert_true(fleet->engine.now < deadline);
        if (fleet->engine.now % WRITE_EVERY_MS == 0) verdict = workload_step(trial->workload);
        fleet_advance(fleet, 1);
    }
    fleet->engine.pubsub.faults.drops = 0;
    /* So that it does not learn of the claim in the meantime. */
    fleet_pause(owner, HOUR_MS);
    trial->through = fleet_owner(fleet);
    if (verdict == AGREES) verdict = workload_step(trial->workload);
    fleet_pause(trial->through = owner, 0);
    if (verdict == AGREES) verdict = workload_compare(trial->workload);
    trial->through = NULL;
    return verdict == STORE_STOPPED ? recover(trial) : verdict;
}

/* The replica lacks no more than the owner holds. Clients may notice a delay, and nothing else. */
static enum verdict fail_over(struct trial *trial)
{
    struct sim_engine *engine = &trial->fleet->engine;
    struct dice *dice = &trial->fleet->dice;
    sim_replica_lag(engine, dice_roll(dice, sim_engine_shards(engine)));
    engine->replica.most_segments = HELD_SEGMENTS;
    engine->replica.calls_left = dice_one_in(dice, 2) ? 1 + dice_roll(dice, TURNS) : 0;
    enum verdict verdict = AGREES;
    for (uint32_t turns = dice_roll(dice, 3 * TURNS); verdict == AGREES && engine->replica.lags && turns--;)
        verdict = take_turn(trial);
    sim_replica_promote(engine);
    if (verdict == AGREES) verdict = take_turns(trial, dice_roll(dice, 3));
    if (verdict == AGREES) verdict = settle(trial);
    if (verdict == AGREES) verdict = check_all(trial);
    /* This owner answers from its memory. Only the next shows what the engine has. */
    return verdict == AGREES ? replace_owner(trial) : verdict;
}

static enum verdict calm_down(struct trial *trial)
{
    struct fleet *fleet = trial->fleet;
    set_weather(fleet, (struct weather){0});
    FOR_NODES(node, fleet)
    if (fleet_is_paused(node)) fleet_pause(node, 0);
    fleet_start(fleet);
    enum verdict verdict = settle(trial);
    /* A node may have been closing. */
    fleet_start(fleet);
    if (verdict == AGREES) verdict = settle(trial);
    return verdict == AGREES ? check_all(trial) : verdict;
}

static enum verdict run_episodes(uint64_t seed, struct sabotage sabotage, struct fault_counts *counts,
                                 struct error *error)
{
    static enum verdict (*const episodes[])(struct trial *) = {storm, fail_over, storm, wake_replaced_owner,
                                                               usurp_busy_owner};
    struct trial *trial = begin_trial(seed, true);
    sim_engine_sabotage(&trial->fleet->engine, sabotage);
    enum verdict verdict = AGREES;
    for (size_t episode = 0; episode < 3 * COUNT_OF(episodes) && verdict == AGREES; episode++) {
        verdict = episodes[episode % COUNT_OF(episodes)](trial);
        if (verdict == AGREES) verdict = calm_down(trial);
        error_set(error, "seed %" PRIu64 ", episode %zu: %s", seed, episode, trial->workload->error.text);
    }
    end_trial(trial, counts);
    return verdict;
}

static void no_fault_loses_or_repeats_what_was_acknowledged(void **state)
{
    (void)state;
    struct fault_counts counts = {0};
    struct error error;
    struct seeds seeds = seeds_from_environment("SAKER_FLEETS", DEFAULT_FLEETS);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++)
        if (run_episodes(seed, (struct sabotage){0}, &counts, &error) != AGREES) fail_msg("%s", error.text);
    if (seeds.end - seeds.first < DEFAULT_FLEETS) return;
    assert_true(counts.mishaps && counts.stalls && counts.refusals && counts.refused_appends);
    assert_true(counts.failed_calls && counts.late_calls && counts.lost_writes);
    assert_true(counts.dropped && counts.repeated && counts.broken);
}

/* What a failover can take beyond the reach of ordinary mending. */
enum loss { MANY_SEGMENTS = 0, CLAIM = 1, OWNER = 2, LOSS_MIXES = 4 };

static bool nodes_refuse_to_start(struct fleet *fleet)
{
    FOR_NODES(node, fleet) fleet_kill(node);
    fleet->has_failed_node = false;
    fleet_start(fleet);
    return !fleet_settle(fleet) && fleet->has_failed_node;
}

static enum verdict lose_too_much(struct trial *trial, unsigned loss, bool *is_damaged)
{
    struct fleet *fleet = trial->fleet;
    struct sim_engine *engine = &fleet->engine;
    enum verdict verdict = take_turns(trial, dice_roll(&fleet->dice, 5 * TURNS));
    sim_replica_lag(engine, dice_roll(&fleet->dice, sim_engine_shards(engine)));
    if (verdict == AGREES && loss & CLAIM) verdict = replace_owner(trial);
    if (verdict == AGREES) verdict = take_turns(trial, 1 + dice_roll(&fleet->dice, TURNS));
    while (verdict == AGREES && loss == MANY_SEGMENTS && engine->replica.segments <= HELD_SEGMENTS + 1)
        verdict = take_turn(trial);
    /* Nobody could know of a loss unless the others have heard how far the log goes. */
    if (verdict == AGREES && loss & OWNER && (verdict = settle(trial)) == AGREES)
        fleet_kill(fleet_owner(fleet));
    sim_replica_promote(engine);
    fleet_start(fleet);
    /* Twice, as it is the next owner that shows what the engine has. */
    for (int owner = 0; owner < 2 && verdict == AGREES; owner++) {
        verdict = owner ? replace_owner(trial) : settle(trial);
        /* One shard may have lost the checkpoint that the others' commits need, and nobody can write another.
         */
        if (verdict == STORE_STOPPED && !owner && engine->is_cluster && loss & OWNER &&
            nodes_refuse_to_start(fleet))
            return AGREES;
        if (verdict != AGREES || *is_damaged) continue;
        /* A lost body may come to light only when it is read. */
        verdict = workload_compare(trial->workload);
        if ((*is_damaged = reports_damage(trial)) && verdict == DISAGREES) verdict = AGREES;
    }
    return verdict;
}

static void a_loss_that_cannot_be_mended_is_reported_and_service_goes_on(void **state)
{
    (void)state;
    int64_t damaged[LOSS_MIXES] = {0};
    struct seeds seeds = seeds_from_environment("SAKER_FLEETS", DEFAULT_FLEETS);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        for (unsigned loss = 0; loss < LOSS_MIXES; loss++) {
            struct trial *trial = begin_trial(seed, true);
            bool is_damaged = false;
            if (lose_too_much(trial, loss, &is_damaged) != AGREES)
                fail_msg("seed %" PRIu64 ", loss %u: %s", seed, loss, trial->workload->error.text);
            damaged[loss] += is_damaged;
            end_trial(trial, &(struct fault_counts){0});
        }
    }
    if (seeds.end - seeds.first >= DEFAULT_FLEETS)
        assert_true(damaged[MANY_SEGMENTS] && damaged[OWNER] && damaged[CLAIM | OWNER]);
}

static void assert_noticed(struct sabotage sabotage)
{
    struct error error;
    for (uint64_t seed = 1; seed <= SEEDS_TO_NOTICE; seed++) {
        if (run_episodes(seed, sabotage, &(struct fault_counts){0}, &error) != DISAGREES) continue;
        /* It must be the sabotage that did it. */
        if (run_episodes(seed, (struct sabotage){0}, &(struct fault_counts){0}, &error) != AGREES)
            fail_msg("%s", error.text);
        return;
    }
    fail_msg("nothing went wrong");
}

static void taking_out_the_fence_is_noticed(void **state)
{
    (void)state;
    assert_noticed((struct sabotage){.script_text = "redis.call('GETRANGE', key, 0, #token - 1) ~= token",
                                     .replacement = "false"});
}

static void taking_out_the_check_that_a_write_continues_the_log_is_noticed(void **state)
{
    (void)state;
    assert_noticed((struct sabotage){.script_text = "redis.call('STRLEN', key) < tonumber(ARGV[3])",
                                     .replacement = "false"});
}

static void taking_out_the_check_of_the_log_after_a_failover_is_noticed(void **state)
{
    (void)state;
    assert_noticed((struct sabotage){.hides_failovers = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_agree_with_the_reference_across_changes_of_owner),
        cmocka_unit_test(no_fault_loses_or_repeats_what_was_acknowledged),
        cmocka_unit_test(a_loss_that_cannot_be_mended_is_reported_and_service_goes_on),
        cmocka_unit_test(taking_out_the_fence_is_noticed),
        cmocka_unit_test(taking_out_the_check_that_a_write_continues_the_log_is_noticed),
        cmocka_unit_test(taking_out_the_check_of_the_log_after_a_failover_is_noticed),
    };
    return cmocka_run_group_tests(tests, redis_process_start, redis_process_stop);
}
