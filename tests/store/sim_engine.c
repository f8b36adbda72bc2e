#include "store/sim_engine.h"

#include <stdlib.h>

#include "store/redis_process.h"
#include "support/check.h"

enum { CLUSTER_SHARDS = 3, REFUSED = -1, EPOCH_DIGITS = 16, MOST_WORDS = 12, TIMEOUT_MS = 5000 };
/* Places among the words of an EVAL. */
enum { SCRIPT = 1, KEY = 3, STEP };

extern const struct slice embedded_journal_lua;

static struct sim_client *client_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct sim_client, engine);
}

unsigned sim_engine_shards(const struct sim_engine *sim)
{
    return sim->is_cluster ? CLUSTER_SHARDS : 1;
}

static unsigned shard_of(const struct sim_engine *sim, unsigned tag)
{
    return tag * sim_engine_shards(sim) / SHARD_TAGS;
}

static unsigned tag_of(struct slice key)
{
    int64_t text;
    slice_cut(&key, '{');
    assert_true(slice_to_int(slice_cut(&key, '}'), &text));
    unsigned tag = 0;
    while (tag < SHARD_TAGS && tag_text(tag) != text) tag++;
    return tag;
}

/* Database 1 is the replica. This copies there the keys of its shard, or of all the others. */
static void copy_keys(const struct sim_engine *sim, bool of_lagging_shard)
{
    SCOPED_REPLY keys = REDIS_ASK(SLICE("KEYS"), SLICE("*"));
    for (size_t i = 0; i < reply_count(keys); i++) {
        struct slice key = reply_text(reply_at(keys, i));
        if ((shard_of(sim, tag_of(key)) == sim->replica.shard) == of_lagging_shard)
            REDIS_DO(SLICE("COPY"), key, key, SLICE("DB"), SLICE("1"));
    }
}

void sim_replica_lag(struct sim_engine *sim, unsigned shard)
{
    assert_false(sim->replica.lags);
    sim->replica = (struct sim_replica){.lags = true, .shard = shard};
    copy_keys(sim, true);
}

void sim_replica_promote(struct sim_engine *sim)
{
    if (!sim->replica.lags) return;
    copy_keys(sim, false);
    REDIS_DO(SLICE("FLUSHDB"));
    REDIS_DO(SLICE("SWAPDB"), SLICE("0"), SLICE("1"));
    sim->lost_writes += sim->replica.lost_writes;
    sim->replica = (struct sim_replica){0};
    sim->failovers++;
    sim->late.count = 0; /* It was on its way to the old primary. */
    sim_buses_break(&sim->pubsub, NULL);
}

static bool is_journal_script(const struct slice *words, size_t count)
{
    return count > STEP && slice_equal(words[SCRIPT], embedded_journal_lua);
}

static bool is_step(const struct slice *words, size_t count, const char *step)
{
    return is_journal_script(words, count) && slice_equal(words[STEP], slice_of(step));
}

static void note_append(struct sim_engine *sim, unsigned tag, struct slice key)
{
    struct sim_replica *replica = &sim->replica;
    if (!replica->lags) return;
    replica->lost_writes += shard_of(sim, tag) == replica->shard;
    replica->segments += !slice_equal(key, slice_of(replica->latest_key.text));
    replica->latest_key = word_of("%.*s", SLICE_ARGS(key));
}

static redisReply *execute(struct sim_engine *sim, unsigned tag, const struct slice *words, size_t count)
{
    if (!is_journal_script(words, count)) return redis_ask(words, count);
    /* A real cluster would not have the key on the shard that was asked. */
    assert_int_equal(tag_of(words[KEY]), tag);
    struct slice changed[MOST_WORDS];
    assert_true(count <= MOST_WORDS);
    memcpy(changed, words, count * sizeof *words);
    changed[SCRIPT] = buffer_slice(&sim->script);
    redisReply *reply = redis_ask(changed, count);
    bool refused = reply_number(reply) == REFUSED;
    if (is_step(words, count, "probe")) {
        sim->catalog = word_of("%.*s", SLICE_ARGS(words[KEY]));
        reply->element[reply->elements - 1]->integer = sim->now;
    } else if (is_step(words, count, "append")) {
        sim->refused_appends += refused;
        if (!refused) note_append(sim, tag, words[KEY]);
    } else if (is_step(words, count, "claim")) {
        sim->claims += !refused;
    }
    return reply;
}

static void delay_copy(struct sim_engine *sim, unsigned tag, const struct slice *words, size_t count)
{
    struct late_call *late = &sim->late;
    arena_reset(&late->arena);
    late->words = arena_alloc(&late->arena, count * sizeof *words);
    assert_non_null(late->words);
    for (size_t i = 0; i < count; i++) late->words[i] = arena_copy(&late->arena, words[i]);
    late->count = count;
    late->tag = tag;
}

/* Only while there are faults, so that a test can rely on calm once it has turned them off. */
static void maybe_deliver_late_copy(struct sim_engine *sim)
{
    struct late_call *late = &sim->late;
    if (!sim->faults.failures && !sim->faults.retries) late->count = 0;
    if (!late->count || !dice_one_in(&sim->dice, 8)) return;
    freeReplyObject(execute(sim, late->tag, late->words, late->count));
    late->count = 0;
    sim->late_calls++;
}

/* Whether the call has to be made again on another primary. */
static bool meets_failover(struct sim_engine *sim)
{
    struct sim_replica *replica = &sim->replica;
    bool is_due = (replica->calls_left && --replica->calls_left == 0) ||
                  (replica->most_segments && replica->segments > replica->most_segments);
    if (is_due) sim_replica_promote(sim);
    return is_due;
}

static redisReply *attempt(struct sim_client *client, unsigned tag, enum engine_access access,
                           const struct slice *words, size_t count)
{
    struct sim_engine *sim = client->sim;
    if (access == ENGINE_WRITE && dice_strikes(&sim->dice, sim->faults.stalls)) sim->stall(client);
    if (client->is_cut_off) return NULL;
    client->engine.disruptions += client->failovers_seen != sim->failovers && !sim->hides_failovers;
    client->failovers_seen = sim->failovers;
    maybe_deliver_late_copy(sim);
    redisReply *reply = execute(sim, tag, words, count);
    if (meets_failover(sim)) reply_free(&reply);
    if (access == ENGINE_WRITE && dice_strikes(&sim->dice, sim->faults.stalls)) sim->stall(client);
    return reply;
}

static redisReply *call(struct engine *engine, unsigned tag, enum engine_access access,
                        const struct slice *words, size_t count, struct error *error)
{
    struct sim_client *client = client_of(engine);
    struct sim_engine *sim = client->sim;
    /* When a read fails, a serving store gives fewer messages, and the reference cannot tell how many. */
    bool may_fail = client->is_recovering || !slice_equal(words[0], SLICE("GETRANGE"));
    bool fails = may_fail && dice_strikes(&sim->dice, sim->faults.failures);
    client->is_recovering |= is_step(words, count, "claim");
    if (fails || dice_strikes(&sim->dice, sim->faults.retries)) {
        enum { LOST, UNANSWERED, DELAYED } fate = dice_roll(&sim->dice, 3);
        if (fate == UNANSWERED) freeReplyObject(attempt(client, tag, access, words, count));
        if (fate == DELAYED && access == ENGINE_WRITE && !client->is_cut_off)
            delay_copy(sim, tag, words, count);
        engine->disruptions++;
    }
    sim->failed_calls += fails;
    redisReply *reply = NULL;
    while (!reply && !fails && !client->is_cut_off) reply = attempt(client, tag, access, words, count);
    if (client->is_cut_off) reply_free(&reply);
    if (!reply) error_set(error, "the simulated engine did not answer");
    return reply;
}

static struct bus *subscribe(struct engine *engine, unsigned tag, const char *channel, struct error *error)
{
    struct sim_client *client = client_of(engine);
    struct sim_engine *sim = client->sim;
    assert_int_equal(tag_of(slice_of(channel)), tag);
    if (!client->is_cut_off && !dice_strikes(&sim->dice, sim->faults.failures))
        return sim_bus_open(&sim->pubsub, client, channel);
    error_set(error, "the simulated engine did not answer");
    return NULL;
}

static int64_t count_replicas(struct engine *engine, unsigned tag, struct error *error)
{
    (void)engine, (void)tag, (void)error;
    return 1;
}

static void destroy(struct engine *engine)
{
    (void)engine;
}

void sim_client_init(struct sim_client *client, struct sim_engine *sim)
{
    *client = (struct sim_client){.engine = {.url = &sim->url,
                                             .sync = ENGINE_SYNC_ALWAYS,
                                             .is_cluster = sim->is_cluster,
                                             .call = call,
                                             .subscribe = subscribe,
                                             .replicas = count_replicas,
                                             .destroy = destroy},
                                  .sim = sim,
                                  .failovers_seen = sim->failovers};
}

void sim_client_cut_off(struct sim_client *client)
{
    client->is_cut_off = true;
    sim_buses_break(&client->sim->pubsub, client);
}

uint64_t sim_engine_owner(const struct sim_engine *sim)
{
    SCOPED_REPLY token = REDIS_ASK(SLICE("HGET"), slice_of(sim->catalog.text), SLICE("owner"));
    return reply_text(token).size > EPOCH_DIGITS ? strtoull(token->str + EPOCH_DIGITS, NULL, 16) : 0;
}

void sim_engine_sabotage(struct sim_engine *sim, struct sabotage sabotage)
{
    sim->hides_failovers = sabotage.hides_failovers;
    if (!sabotage.script_text) return;
    const char *script = embedded_journal_lua.data, *found = strstr(script, sabotage.script_text);
    if (!found) fail_msg("journal.lua no longer has \"%s\"", sabotage.script_text);
    sim->script.size = 0;
    buffer_printf(&sim->script, "%.*s%s%s", (int)(found - script), script, sabotage.replacement,
                  found + strlen(sabotage.script_text));
}

void sim_engine_init(struct sim_engine *sim, uint64_t seed, bool is_cluster)
{
    *sim = (struct sim_engine){.dice.seed = hash_bytes(SLICE("calls"), seed),
                               .is_cluster = is_cluster,
                               .now = 1700000000000,
                               .pubsub.dice.seed = hash_bytes(SLICE("buses"), seed)};
    struct error error;
    assert_true(engine_url_parse(WORD("redis://simulated?timeout=%dms", TIMEOUT_MS), &sim->url, &error));
    buffer_add(&sim->script, embedded_journal_lua);
    REDIS_DO(SLICE("FLUSHALL"));
}

void sim_engine_free(struct sim_engine *sim)
{
    sim_pubsub_free(&sim->pubsub);
    arena_free(&sim->late.arena);
    buffer_free(&sim->script);
    engine_url_free(&sim->url);
}
