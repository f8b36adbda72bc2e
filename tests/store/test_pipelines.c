/* A client cannot tell how its requests were run. One random script of long pipelines is run twice: a request
 * at a time, and then merged and with power cuts between the pipelines. Every result must be the same.
 * That is done under every row of the settings table, so a row that wrongly lists a fast path fails here.
 * SAKER_PIPELINES sets how many seeds are tried, from SAKER_FIRST_SEED on, and SAKER_SETTING_PIPELINES does
 * so for the rows. */
#include <inttypes.h>

#include "support/check.h"
#include "support/rig.h"
#include "support/seeds.h"

enum { PIPELINES = 30, LONGEST_PIPELINE = 700, LONGEST_BODY = 3000, PLAIN_QUEUES = 3 };

/* The first few get most of the requests. The last keeps its messages in memory only. */
static const struct {
    const char *name, *setting, *value;
} queues[] = {
    {"a", "max_item_size", "2900"}, {"b", "retry_backoff", "1m"},  {"c", "lease", "1m"},
    {"copy", "subscribe_to", "c"},  {"small", "max_items", "100"}, {"late", "delay", "1m"},
    {"memory", "journal", "false"},
};

struct result {
    int64_t kind, status, number, position, serial, delivery;
};

struct script {
    struct rig *rig;
    struct dice dice;
    uint32_t queue_count, serials;
    struct arena arena;
    struct op ops[LONGEST_PIPELINE];
    struct buffer results;
};

static struct slice any_queue(struct script *script)
{
    bool plain = !dice_one_in(&script->dice, 4);
    return slice_of(queues[dice_roll(&script->dice, plain ? PLAIN_QUEUES : script->queue_count)].name);
}

static enum list_end any_end(struct dice *dice)
{
    return dice_one_in(dice, 3) ? END_LEFT + dice_roll(dice, 2) : END_ANY;
}

static struct op any_op(struct script *script)
{
    static const enum op_kind kinds[] = {OP_PUT, OP_PUT, OP_PUT, OP_PUT, OP_TAKE, OP_TAKE, OP_MOVE, OP_LEASE};
    struct dice *dice = &script->dice;
    struct op op = {.kind = kinds[dice_roll(dice, COUNT_OF(kinds))]};
    op.queue = any_queue(script);
    if (op.kind == OP_PUT) {
        op.count = 1;
        op.put.end = any_end(dice);
        return op;
    }
    op.fetch.end = any_end(dice);
    op.fetch.lease_ms = MINUTE_MS;
    if (op.kind == OP_MOVE) op.fetch.target = any_queue(script);
    if (op.kind == OP_MOVE) op.fetch.target_end = any_end(dice);
    return op;
}

static struct draft *any_draft(struct script *script)
{
    static const struct draft_options unusual[] = {{.delay = MINUTE_MS},
                                                   {.delay = OP_FROM_SETTINGS, .priority = 2},
                                                   {.group = {"g", 1}},
                                                   {.group = {"h", 1}},
                                                   {.priority = 1},
                                                   {.priority = -1},
                                                   {.group = {"t", 1}, .is_tenant = true}};
    /* A power cut forgets whose turn it is, so tenants come only in the scripts that have none. */
    uint32_t kinds = COUNT_OF(unusual) - (script->queue_count < COUNT_OF(queues));
    struct dice *dice = &script->dice;
    struct draft *draft = arena_alloc(&script->arena, sizeof *draft);
    assert_non_null(draft);
    size_t size = 4 + dice_roll(dice, dice_one_in(dice, 20) ? LONGEST_BODY : 20);
    *draft = (struct draft){.body = arena_copy(&script->arena, serial_body(++script->serials, size))};
    if (dice_one_in(dice, 40)) draft->options = &unusual[dice_roll(dice, kinds)];
    return draft;
}

static size_t write_pipeline(struct script *script)
{
    size_t count = 1 + dice_roll(&script->dice, LONGEST_PIPELINE);
    arena_reset(&script->arena);
    for (size_t i = 0; i < count; i++) {
        struct op *op = &script->ops[i];
        bool repeats = i > 0 && !dice_one_in(&script->dice, op[-1].kind == OP_LEASE ? 5 : 90);
        *op = repeats ? op[-1] : any_op(script);
        if (op->kind == OP_PUT) op->put.drafts = any_draft(script);
    }
    return count;
}

static void run_and_note(struct script *script, struct op *ops, size_t count)
{
    rig_send(script->rig, 0, ops, count);
    rig_await(script->rig, 0);
    for (const struct op *op = ops; op < ops + count; op++)
        for (size_t i = 0; i < MAX(op->found, 1); i++) {
            struct result result = {op->kind, op->status, op->number, op->position, 0, 0};
            if (op->found) result.serial = body_serial(op->messages[i].body);
            if (op->found) result.delivery = op->messages[i].receipt.delivery;
            buffer_add(&script->results, (struct slice){(const char *)&result, sizeof result});
        }
}

static void set_up_queues(struct script *script)
{
    for (size_t i = 0; i < script->queue_count; i++) {
        struct setting_pair pair = {.name = slice_of(queues[i].setting), .value = slice_of(queues[i].value)};
        struct op op = {.kind = OP_CONFIGURE, .queue = slice_of(queues[i].name), .count = 1, .pairs = &pair};
        assert_int_equal(rig_do(script->rig, op).status, OP_OK);
    }
}

/* A value that makes the setting bite in these scripts. Its other half, if it needs one, is set too. */
static void set_on_first_queue(struct script *script, const struct setting *setting)
{
    static const char *const values[] = {
        [SETTING_COUNT] = "2",   [SETTING_SIZE] = "500", [SETTING_DURATION] = "1m", [SETTING_SWITCH] = "true",
        [SETTING_RATE] = "50/h", [SETTING_QUEUE] = "b",  [SETTING_QUEUES] = "b,c"};
    static const char *const halves[][3] = {{"discard_old_when_full", "max_items", "50"},
                                            {"rate", "burst", "100"},
                                            {"burst", "rate", "50/h"},
                                            {"move_expired_to", "max_age", "1m"},
                                            {"max_deliveries", "dead_letter_queue", "b"},
                                            {"dead_letter_queue", "max_deliveries", "1"}};
    bool turns_off = setting->type == SETTING_SWITCH && setting->initial;
    struct setting_pair pairs[2] = {
        {.name = slice_of(setting->name), .value = slice_of(turns_off ? "false" : values[setting->type])}};
    struct op op = {.kind = OP_CONFIGURE, .queue = slice_of(queues[0].name), .count = 1, .pairs = pairs};
    for (size_t i = 0; i < COUNT_OF(halves); i++)
        if (strcmp(halves[i][0], setting->name) == 0)
            pairs[op.count++] =
                (struct setting_pair){.name = slice_of(halves[i][1]), .value = slice_of(halves[i][2])};
    assert_int_equal(rig_do(script->rig, op).status, OP_OK);
}

/* Odd seeds have no cuts, which would empty the queue in memory. */
static struct buffer run_script(uint64_t seed, const struct setting *setting, bool pipelined)
{
    struct script script = {
        .rig = rig_create(seed), .dice.seed = seed, .queue_count = COUNT_OF(queues) - (seed % 2 == 0)};
    script.rig->options.memory <<= seed % 5;
    assert_true(rig_start(script.rig));
    set_up_queues(&script);
    if (setting) set_on_first_queue(&script, setting);
    for (int i = 0; i < PIPELINES; i++) {
        size_t count = write_pipeline(&script), step = pipelined ? count : 1;
        for (size_t at = 0; at < count; at += step) run_and_note(&script, &script.ops[at], step);
        if (dice_one_in(&script.dice, 5) && pipelined && seed % 2 == 0) {
            rig_crash(script.rig, true);
            assert_true(rig_start(script.rig));
        }
        /* Always a little, as counts lag until the pages whose delays have ended are read back. */
        rig_advance(script.rig, dice_one_in(&script.dice, 3) ? 2 * HOUR_MS : 2);
    }
    for (size_t i = 0; i < script.queue_count; i++)
        run_and_note(
            &script,
            &(struct op){.kind = OP_BROWSE, .queue = slice_of(queues[i].name), .count = OP_COUNT_MAX}, 1);
    rig_destroy(script.rig);
    arena_free(&script.arena);
    return script.results;
}

static void compare_runs(uint64_t seed, const struct setting *setting)
{
    struct buffer single = run_script(seed, setting, false), merged = run_script(seed, setting, true);
    for (size_t at = 0; at < MIN(single.size, merged.size); at += sizeof(struct result)) {
        const struct result *a = (void *)(single.data + at), *b = (void *)(merged.data + at);
        if (memcmp(a, b, sizeof *a) == 0) continue;
        for (const struct result *each = a; each; each = each == a ? b : NULL)
            print_error("kind %" PRId64 ", status %" PRId64 ", number %" PRId64 ", position %" PRId64
                        ", message %" PRId64 ", delivery %" PRId64 "\n",
                        each->kind, each->status, each->number, each->position, each->serial, each->delivery);
        fail_msg("seed %" PRIu64 ", setting %s: result %zu differs when pipelined", seed,
                 setting ? setting->name : "none", at / sizeof *a);
    }
    assert_int_equal(single.size, merged.size);
    buffer_free(&single);
    buffer_free(&merged);
}

static void pipelining_and_power_cuts_change_no_result(void **state)
{
    (void)state;
    struct seeds seeds = seeds_from_environment("SAKER_PIPELINES", 4);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) compare_runs(seed, NULL);
}

static void merging_changes_no_result_under_any_setting(void **state)
{
    (void)state;
    struct seeds seeds = seeds_from_environment("SAKER_SETTING_PIPELINES", 4);
    for (uint64_t seed = seeds.first | 1; seed < seeds.end; seed += 2)
        for (size_t row = 0; row < setting_count; row++) compare_runs(seed + 2 * row, &setting_table[row]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(pipelining_and_power_cuts_change_no_result),
                                       cmocka_unit_test(merging_changes_no_result_under_any_setting)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
