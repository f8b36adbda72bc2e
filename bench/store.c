/* store.c: times each queue operation on the local store alone, in a queue of 10 and of 1,000,000 messages.
 *
 *   bench_store FOLDER [ROW]    The folder must not exist, and is left for the caller to remove.
 *
 * Everything runs on one thread and nothing is synced but checkpoints and filled segments, so a figure is all
 * the work that the store does for an operation, its reads and writes included. Each row leaves the depth as
 * it was. The last rows time only the store actor's turn, which no other core can share. */
#include <stdio.h>
#include <stdlib.h>

#include "store/local/local_store.h"

enum { AT_ONCE = 10, FILL_AT_ONCE = 1000, BODY_SIZE = 64, MOST_OPS = 64, ROW_NS = 200000000 };

struct bench {
    saker_runtime *runtime;
    struct store *store;
    struct batch batch;
    bool out;
    int64_t turn_ns; /* A running sum. */
    struct op ops[MOST_OPS];
    struct draft drafts[FILL_AT_ONCE];
    struct draft_options options[FILL_AT_ONCE];
    char bodies[FILL_AT_ONCE][BODY_SIZE];
    size_t draft_count;
    uint64_t serial;
    int64_t depth, first_id;
    struct slice queue;
};

static saker_status on_done(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self, (void)msg;
    ((struct bench *)state)->out = false;
    return SAKER_OK;
}

static struct op *add(struct bench *bench, enum op_kind kind)
{
    struct op *op = &bench->ops[bench->batch.count++];
    *op = (struct op){.kind = kind, .queue = bench->queue};
    return op;
}

static void run(struct bench *bench)
{
    struct batch *batch = &bench->batch;
    arena_reset(&batch->arena);
    for (batch->done = 0; batch->done < batch->count;) {
        if (!(bench->out = store_submit(bench->store, batch))) exit(EXIT_FAILURE);
        int64_t start = clock_monotonic_ns();
        saker_sim_step(bench->runtime);
        bench->turn_ns += clock_monotonic_ns() - start;
        while (bench->out) saker_sim_step(bench->runtime);
    }
    for (const struct op *op = batch->ops; op < batch->ops + batch->count; op++) {
        if (op->status == OP_OK) continue;
        fprintf(stderr, "operation %d failed: %s\n", op->kind, op_cause(op));
        exit(EXIT_FAILURE);
    }
    batch->count = bench->draft_count = 0;
}

enum extra { PLAIN, DELAYED, GROUPED, KEYED };

static struct draft *add_put(struct bench *bench, uint32_t count, enum extra extra)
{
    struct op *op = add(bench, OP_PUT);
    op->count = count;
    op->put.drafts = &bench->drafts[bench->draft_count];
    for (size_t at; count-- > 0; bench->serial++) {
        char *body = memcpy(bench->bodies[at = bench->draft_count++], &bench->serial, sizeof bench->serial);
        bench->drafts[at] =
            (struct draft){.body = {body, BODY_SIZE}, .options = extra ? &bench->options[at] : NULL};
        if (extra)
            bench->options[at] =
                (struct draft_options){.delay = extra == DELAYED ? DAY_MS : 0,
                                       .group = {body, extra == GROUPED ? 2 : 0},
                                       .dedupe_key = {body, extra == KEYED ? sizeof bench->serial : 0}};
    }
    return op->put.drafts;
}

static void put_then(struct bench *bench, enum extra extra, enum op_kind kind)
{
    for (int i = 0; i < AT_ONCE; i++) add_put(bench, 1, extra);
    for (int i = 0; i < AT_ONCE; i++) add(bench, kind);
}

static void put_take(struct bench *bench)
{
    put_then(bench, PLAIN, OP_TAKE);
    run(bench);
}

static void put_take_with_key(struct bench *bench)
{
    put_then(bench, KEYED, OP_TAKE);
    run(bench);
    saker_sim_spend(bench->runtime, 10000000); /* So that old keys expire. */
}

static void put_open_close(struct bench *bench)
{
    put_then(bench, PLAIN, OP_OPEN);
    for (int i = 0; i < AT_ONCE; i++) add(bench, OP_CLOSE);
    run(bench);
}

static void lease_then(struct bench *bench, enum op_kind first, enum op_kind second)
{
    struct receipt receipts[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++) add(bench, OP_LEASE)->fetch.lease_ms = HOUR_MS;
    const struct op *leases = &bench->ops[bench->batch.count - AT_ONCE];
    run(bench);
    for (int i = 0; i < AT_ONCE; i++) receipts[i] = leases[i].messages[0].receipt;
    for (int i = 0; i < (first == second ? AT_ONCE : 2 * AT_ONCE); i++) {
        struct op *op = add(bench, i < AT_ONCE ? first : second);
        op->lease.receipt = receipts[i % AT_ONCE];
        op->lease.ms = op->kind == OP_EXTEND ? HOUR_MS : 0;
    }
    run(bench);
}

static void put_lease_confirm(struct bench *bench)
{
    for (int i = 0; i < AT_ONCE; i++) add_put(bench, 1, PLAIN);
    lease_then(bench, OP_CONFIRM, OP_CONFIRM);
}

static void grouped_put_lease_confirm(struct bench *bench)
{
    for (int i = 0; i < AT_ONCE; i++) add_put(bench, 1, GROUPED);
    lease_then(bench, OP_CONFIRM, OP_CONFIRM);
}

static void lease_extend_release(struct bench *bench)
{
    lease_then(bench, OP_EXTEND, OP_RELEASE);
}

static void delayed_put_remove(struct bench *bench)
{
    const struct draft *drafts = add_put(bench, AT_ONCE, DELAYED);
    run(bench);
    for (int i = 0; i < AT_ONCE; i++) add(bench, OP_REMOVE)->id = drafts[i].id;
    run(bench);
}

static void put_remove_equal(struct bench *bench)
{
    for (int i = 0; i < AT_ONCE; i++) {
        struct slice body = add_put(bench, 1, PLAIN)->body;
        struct op *op = add(bench, OP_REMOVE_EQUAL);
        op->equal.body = body;
        op->equal.limit = -1;
    }
    run(bench);
}

static void move_redrive(struct bench *bench)
{
    for (int i = 0; i < AT_ONCE; i++) {
        add(bench, OP_MOVE)->fetch.target = SLICE("aside");
        struct op *back = add(bench, OP_REDRIVE);
        back->queue = SLICE("aside");
        back->redrive.target = bench->queue;
    }
    run(bench);
}

static int64_t anywhere(struct bench *bench)
{
    return (int64_t)(hash_bytes(SLICE(""), bench->serial++) % (uint64_t)bench->depth);
}

static void browse_anywhere(struct bench *bench)
{
    for (int i = 0; i < AT_ONCE; i++)
        add(bench, OP_BROWSE)->browse.after = bench->first_id - 1 + anywhere(bench);
    run(bench);
}

static void index_anywhere(struct bench *bench)
{
    for (int i = 0; i < AT_ONCE; i++) {
        struct op *op = add(bench, OP_RANGE);
        op->range.start = op->range.stop = anywhere(bench);
    }
    run(bench);
}

static void repeat(struct bench *bench, enum op_kind kind)
{
    for (int i = 0; i < AT_ONCE; i++) add(bench, kind);
    run(bench);
}

static void peek(struct bench *bench)
{
    repeat(bench, OP_PEEK);
}

static void stats(struct bench *bench)
{
    repeat(bench, OP_STATS);
}

static void configure(struct bench *bench)
{
    const struct setting_pair pair = {.name = SLICE("paused"), .value = SLICE("false")};
    for (int i = 0; i < AT_ONCE; i++) {
        struct op *op = add(bench, OP_CONFIGURE);
        op->pairs = &pair;
        op->count = 1;
    }
    run(bench);
}

static const struct row {
    const char *name;
    void (*step)(struct bench *bench);
} rows[] = {
    {"put, take", put_take},
    {"put, open, close", put_open_close},
    {"put, lease, confirm", put_lease_confirm},
    {"the same, in groups", grouped_put_lease_confirm},
    {"put with a dedupe key, take", put_take_with_key},
    {"lease, extend, release", lease_extend_release},
    {"delayed put, remove by id", delayed_put_remove},
    {"put, remove by body", put_remove_equal},
    {"move, redrive", move_redrive},
    {"browse at random", browse_anywhere},
    {"index at random", index_anywhere},
    {"peek", peek},
    {"stats", stats},
    {"configure", configure},
};

static void fill(struct bench *bench, int64_t depth, enum extra extra)
{
    bench->depth = depth;
    for (int64_t done = 0; done < depth; done += FILL_AT_ONCE) {
        const struct draft *drafts = add_put(bench, (uint32_t)MIN(depth - done, FILL_AT_ONCE), extra);
        run(bench);
        if (done == 0) bench->first_id = drafts[0].id;
    }
    saker_sim_run(bench->runtime);
}

static int64_t time_flush(struct bench *bench)
{
    int64_t start = clock_monotonic_ns();
    add(bench, OP_FLUSH);
    run(bench);
    int64_t took = clock_monotonic_ns() - start;
    add(bench, OP_DELETE);
    run(bench);
    saker_sim_run(bench->runtime);
    return took;
}

static void time_row(struct bench *bench, const struct row *row)
{
    const int64_t depths[] = {AT_ONCE, 1000000};
    printf("%-30s", row ? row->name : "flush");
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        fill(bench, depths[i], row && row->step == grouped_put_lease_confirm ? GROUPED : PLAIN);
        int64_t start = clock_monotonic_ns(), done = 0;
        for (; row && clock_monotonic_ns() - start < ROW_NS; done += AT_ONCE) row->step(bench);
        int64_t took = clock_monotonic_ns() - start, flushed_in = time_flush(bench);
        printf(" %12.2f", (row ? (double)took / (double)done : (double)flushed_in) / 1000);
    }
    printf("\n");
}

/* With nothing else left to run, the first step after a batch is sent is the store's turn. */
static int64_t time_turn(struct bench *bench, enum op_kind kind, int depth)
{
    saker_sim_run(bench->runtime);
    for (int i = 0; i < depth; i++)
        if (kind == OP_PUT)
            add_put(bench, 1, PLAIN);
        else
            add(bench, kind);
    bench->turn_ns = 0;
    run(bench);
    return bench->turn_ns;
}

static void time_turns(struct bench *bench)
{
    printf("\n%-30s %12s %12s\n", "the actor alone, ns a message", "put", "take");
    for (int depth = 1; depth <= MOST_OPS; depth *= 8) {
        int64_t start = clock_monotonic_ns(), done = 0, put_ns = 0, take_ns = 0;
        for (; clock_monotonic_ns() - start < ROW_NS; done += depth) {
            put_ns += time_turn(bench, OP_PUT, depth);
            take_ns += time_turn(bench, OP_TAKE, depth);
        }
        printf("in pipelines of %-14d %12.0f %12.0f\n", depth, (double)put_ns / (double)done,
               (double)take_ns / (double)done);
    }
}

int main(int argc, char **argv)
{
    static struct bench bench;
    static const saker_behavior client = {.receive = on_done};
    struct local_store_options options = {.folder = argc > 1 ? argv[1] : "",
                                          .sync_ms = SYNC_NONE,
                                          .memory = 64 * MIB,
                                          .segment_size = 16 * MIB};
    struct error error = {.text = "out of memory"};
    struct rulebook *book = rulebook_create();
    if (!book ||
        saker_runtime_create(&(saker_runtime_options){.simulated = true}, &bench.runtime) != SAKER_OK ||
        saker_spawn(bench.runtime, &client, &(saker_spawn_options){.state = &bench}, &bench.batch.reply_to) !=
            SAKER_OK ||
        !(bench.store = local_store_open(bench.runtime, &options, book, &error))) {
        fprintf(stderr, "usage: bench_store FOLDER [ROW]: %s\n", error.text);
        return EXIT_FAILURE;
    }
    bench.batch.ops = bench.ops;
    bench.queue = SLICE("bench");
    printf("%-30s %12s %12s\n", "microseconds, at a depth of", "10", "1,000,000");
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (argc < 3 || strcmp(argv[2], rows[i].name) == 0) time_row(&bench, &rows[i]);
    if (argc < 3) time_row(&bench, NULL);
    if (argc < 3 || strcmp(argv[2], "actor") == 0) time_turns(&bench);
    saker_runtime_destroy(bench.runtime);
    store_destroy(bench.store);
    return EXIT_SUCCESS;
}
