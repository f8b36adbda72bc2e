/* A checkpoint lists a long queue's pages over many steps. Whatever requests do to the queue in between, a
 * restart from that checkpoint finds it as it was. SAKER_SNAPSHOTS sets how many seeds the random test tries.
 */
#include <inttypes.h>

#include "base/hash.h"
#include "journal/peek.h"
#include "support/check.h"
#include "support/seeds.h"

enum { PAGES = 40, MESSAGES = PAGES * PAGE_ENTRIES - 100, PAGES_LISTED = 5 };

#define QUEUE SLICE("q")

struct scenario {
    void (*before)(struct rig *rig), (*midway)(struct rig *rig);
};

/* The requests of one batch, which the store runs between two steps. */
static struct {
    struct op ops[2 * PAGE_ENTRIES + 8];
    size_t count;
    struct arena arena;
    uint32_t serial;
} batch;

static void add(struct op op)
{
    if (!op.queue.size) op.queue = QUEUE;
    batch.ops[batch.count++] = op;
}

static void add_put(struct slice queue, uint32_t count, enum list_end end)
{
    struct draft *drafts = arena_alloc(&batch.arena, count * sizeof *drafts);
    assert_non_null(drafts);
    for (uint32_t i = 0; i < count; i++)
        drafts[i] = (struct draft){.body = arena_copy(&batch.arena, serial_body(++batch.serial, 4))};
    add((struct op){
        .kind = OP_PUT, .flags = OP_TRANSIENT, .queue = queue, .count = count, .put = {drafts, end}});
}

static void add_burials(int64_t first_id, uint32_t count)
{
    for (int64_t id = first_id; id < first_id + count; id++) {
        add((struct op){.kind = OP_OPEN_ONE, .one.first_id = id});
        add((struct op){.kind = OP_ABORT_ONE, .one = {.first_id = id, .is_final = true}});
    }
}

static void send_batch(struct rig *rig)
{
    rig_send(rig, 0, batch.ops, batch.count);
    /* This keeps a checkpoint where it is. The end of any read or segment task undoes it. */
    for (struct journal *journal = peek_journal(rig); rig->clients[0].out;
         journal->maintenance_waits = false) {
        journal->maintenance_waits = true;
        assert_true(saker_sim_step(rig->runtime));
    }
    rig_await(rig, 0);
}

static void clear_batch(void)
{
    batch.count = 0;
    arena_free(&batch.arena);
}

static void run_batch(struct rig *rig)
{
    send_batch(rig);
    for (size_t i = 0; i < batch.count; i++) assert_int_equal(batch.ops[i].status, OP_OK);
    clear_batch();
}

/* Of every message's id, state and body, and the queue's counts. */
static uint64_t digest(struct rig *rig, struct slice queue)
{
    struct op stats = rig_do(rig, (struct op){.kind = OP_STATS, .queue = queue});
    if (stats.status == OP_NO_QUEUE) return 0;
    int64_t counts[] = {stats.queues->position, stats.queues->ready, stats.queues->leased};
    uint64_t sum = hash_bytes((struct slice){(const char *)counts, sizeof counts}, 0);
    struct op all = rig_do(rig, (struct op){.kind = OP_BROWSE, .queue = queue, .count = OP_COUNT_MAX});
    for (const struct message *message = all.messages; message < all.messages + all.found; message++) {
        int64_t fields[] = {message->receipt.id, message->receipt.delivery, message->state, message->until};
        sum = hash_bytes(message->body, hash_bytes((struct slice){(const char *)fields, sizeof fields}, sum));
    }
    return sum;
}

static int64_t cursor_id(struct rig *rig)
{
    return peek_journal(rig)->cursor_id;
}

/* They are in a page of their own, which has room for more and survives a flush. */
static void lease_a_few_at_the_head(struct rig *rig)
{
    add_put(QUEUE, 3, END_LEFT);
    add((struct op){.kind = OP_LEASE, .count = 3, .fetch.lease_ms = HOUR_MS});
    run_batch(rig);
}

static void messages_come_and_go_on_both_sides_of_the_cursor(struct rig *rig)
{
    add((struct op){.kind = OP_REMOVE, .id = cursor_id(rig) - 5});
    add((struct op){.kind = OP_REMOVE, .id = MESSAGES - 5});
    add((struct op){.kind = OP_LEASE, .count = MESSAGES / 2, .fetch.lease_ms = HOUR_MS});
    add_put(QUEUE, 700, END_ANY);
    add_put(QUEUE, 7, END_LEFT);
    add((struct op){.kind = OP_MOVE, .count = 20, .fetch.target = QUEUE});
}

static void it_is_flushed_and_filled_again(struct rig *rig)
{
    (void)rig;
    add((struct op){.kind = OP_FLUSH});
    add_put(QUEUE, 700, END_ANY);
}

static void it_is_deleted_and_filled_again(struct rig *rig)
{
    (void)rig;
    add((struct op){.kind = OP_DELETE});
    add_put(QUEUE, 700, END_ANY);
}

static void another_queue_takes_its_slot(struct rig *rig)
{
    (void)rig;
    add((struct op){.kind = OP_TAKE, .count = MESSAGES});
    add_put(SLICE("other"), 700, END_ANY);
}

static void a_put_at_the_head_goes_into_a_page_that_is_not_listed_yet(struct rig *rig)
{
    (void)rig;
    add((struct op){.kind = OP_TAKE, .count = MESSAGES / 2});
    add_put(QUEUE, 1, END_LEFT);
}

static void a_put_goes_into_a_page_that_is_already_listed(struct rig *rig)
{
    (void)rig;
    add((struct op){.kind = OP_FLUSH});
    add_put(QUEUE, 5, END_RIGHT);
}

static void a_dead_letter_is_restored_into_a_listed_page_past_the_cursor(struct rig *rig)
{
    add_burials(cursor_id(rig), PAGE_ENTRIES);
    add((struct op){.kind = OP_REMOVE, .id = cursor_id(rig) - 5}); /* This opens that page, and makes room. */
    add((struct op){.kind = OP_MAKE_READY, .one.first_id = cursor_id(rig) + 5});
    add_put(QUEUE, 5, END_RIGHT);
}

static void a_dead_letter_is_restored_behind_a_put_at_the_head_which_then_leaves(struct rig *rig)
{
    int64_t id = cursor_id(rig) - 5;
    add_burials(id, 1);
    a_put_at_the_head_goes_into_a_page_that_is_not_listed_yet(rig);
    add((struct op){.kind = OP_MAKE_READY, .one.first_id = id});
    add((struct op){.kind = OP_TAKE});
}

static void dead_letters_split_a_page_that_has_had_a_put_at_the_head(struct rig *rig)
{
    int64_t first = cursor_id(rig) - 5, end = cursor_id(rig) + 5;
    add_burials(first, (uint32_t)(end - first));
    add((struct op){.kind = OP_TAKE, .count = (uint32_t)first - 1});
    add_put(QUEUE, 1, END_LEFT);
    add((struct op){.kind = OP_MAKE_READY, .one.most = end - first});
    add((struct op){.kind = OP_TAKE});
}

static void fill(struct rig *rig)
{
    for (uint32_t left = MESSAGES, count; (count = MIN(left, 1000)); left -= count) {
        add_put(QUEUE, count, END_RIGHT); /* So the left end is the head. */
        run_batch(rig);
    }
}

static struct rig *start_filled(uint64_t seed)
{
    struct rig *rig = rig_create(seed);
    rig->options.memory = 16 * MIB;
    rig->options.segment_size = 2 * MIB;
    assert_true(rig_start(rig));
    fill(rig);
    return rig;
}

static void a_restart_finds_the_queue_as_it_was(void **state)
{
    const struct scenario *scenario = *state;
    struct rig *rig = start_filled(1);
    if (scenario->before) scenario->before(rig);
    peek_ask_for_checkpoint(rig);
    struct journal *journal = peek_journal(rig);
    while (journal->maintenance != MAINTENANCE_SNAPSHOT || cursor_id(rig) < PAGES_LISTED * PAGE_ENTRIES)
        assert_true(saker_sim_step(rig->runtime));
    assert_true(cursor_id(rig) < MESSAGES / 2);

    int64_t stopped_at = cursor_id(rig), checkpoints = journal->model->totals.checkpoints;
    scenario->midway(rig);
    run_batch(rig);
    assert_int_equal(cursor_id(rig), stopped_at);

    uint64_t expected = digest(rig, QUEUE) + digest(rig, SLICE("other"));
    rig_run_until_idle(rig);
    assert_int_equal(journal->model->totals.checkpoints, checkpoints + 1);
    rig_crash(rig, true);
    assert_true(rig_start(rig));
    assert_int_equal(digest(rig, QUEUE) + digest(rig, SLICE("other")), expected);
    rig_destroy(rig);
}

/* Any of those changes, near the cursor, between any two steps. Some of the requests are refused. */

static void add_any(struct rig *rig, struct dice *dice)
{
    const struct queue *queue = queue_find(peek_journal(rig)->model, QUEUE);
    int64_t head = queue && queue->pages.size ? MAX(queue_page(queue, 0)->first_id, 1) : 1;
    int64_t cursor = MAX(cursor_id(rig), head), near = cursor - 20 + dice_roll(dice, 40);
    uint32_t few = 1 + dice_roll(dice, dice_one_in(dice, 3) ? PAGE_ENTRIES : 3);
    switch (dice_roll(dice, 10)) {
    case 0: add_put(QUEUE, few, END_LEFT); break;
    case 1: add_put(QUEUE, few, END_RIGHT); break;
    case 2: add((struct op){.kind = OP_TAKE, .count = few}); break;
    case 3: add((struct op){.kind = OP_TAKE, .count = (uint32_t)MAX(near - head, 1)}); break;
    case 4:
        add((struct op){.kind = OP_TRIM, .range = {0, dice_one_in(dice, 4) ? near - head : -(int64_t)few}});
        break;
    case 5: add((struct op){.kind = OP_MAKE_READY, .one.first_id = near}); break;
    case 6: add((struct op){.kind = OP_MAKE_READY, .one.most = few}); break;
    case 7: add_burials(dice_one_in(dice, 2) ? head : peek_journal(rig)->model->next_id - few, few); break;
    default: add_burials(near, few);
    }
}

static uint64_t digest_with_dead_letters(struct rig *rig)
{
    return digest(rig, QUEUE) + digest(rig, SLICE("q-dead"));
}

static void a_restart_finds_the_queue_as_random_changes_left_it(void **state)
{
    (void)state;
    struct op count = {.kind = OP_COUNT, .queue = QUEUE};
    struct seeds seeds = seeds_from_environment("SAKER_SNAPSHOTS", 20);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        struct dice dice = {.seed = seed};
        struct rig *rig = start_filled(seed);
        peek_ask_for_checkpoint(rig);
        const struct journal *journal = peek_journal(rig);
        int64_t checkpoints = journal->model->totals.checkpoints;
        for (int64_t stopped_at = 0; journal->model->totals.checkpoints == checkpoints;) {
            /* A checkpoint that was kept waiting goes on at the next request. */
            if (!saker_sim_step(rig->runtime)) rig_send(rig, 1, &count, 1);
            if (journal->maintenance != MAINTENANCE_SNAPSHOT || cursor_id(rig) == stopped_at) continue;
            for (uint32_t changes = dice_roll(&dice, 30); changes > 0; changes--) {
                add_any(rig, &dice);
                send_batch(rig);
                clear_batch();
            }
            stopped_at = cursor_id(rig);
        }
        uint64_t expected = digest_with_dead_letters(rig);
        rig_crash(rig, true);
        assert_true(rig_start(rig));
        if (digest_with_dead_letters(rig) != expected) fail_msg("seed %" PRIu64, seed);
        rig_destroy(rig);
    }
}

#define CASE(before, midway)                                                                                 \
    {                                                                                                        \
#midway, a_restart_finds_the_queue_as_it_was, .initial_state = &(struct scenario)                    \
        {                                                                                                    \
            before, midway                                                                                   \
        }                                                                                                    \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(NULL, messages_come_and_go_on_both_sides_of_the_cursor),
        CASE(NULL, it_is_flushed_and_filled_again),
        CASE(NULL, it_is_deleted_and_filled_again),
        CASE(NULL, another_queue_takes_its_slot),
        CASE(NULL, a_put_at_the_head_goes_into_a_page_that_is_not_listed_yet),
        CASE(lease_a_few_at_the_head, a_put_goes_into_a_page_that_is_already_listed),
        CASE(NULL, a_dead_letter_is_restored_into_a_listed_page_past_the_cursor),
        CASE(NULL, a_dead_letter_is_restored_behind_a_put_at_the_head_which_then_leaves),
        CASE(NULL, dead_letters_split_a_page_that_has_had_a_put_at_the_head),
        cmocka_unit_test(a_restart_finds_the_queue_as_random_changes_left_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
