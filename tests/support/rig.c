#include "support/rig.h"

#include <assert.h>
#include <stdlib.h>

#include "base/log.h"

enum { LONGEST_AWAIT_MS = 60000, LARGEST_BODY = 1 << 20 };

/* One rig runs at a time, and the clock goes on from one to the next. */
static int64_t wall_at_boot = 1700000000000;
static saker_runtime *running;

int64_t rig_wall_clock(void)
{
    return wall_at_boot + (running ? (int64_t)saker_now_ms(running) : 0);
}

void rig_step_wall_clock(int64_t ms)
{
    wall_at_boot += ms;
}

struct rig *rig_create(uint64_t seed)
{
    struct rig *rig = calloc(1, sizeof *rig);
    assert(rig);
    log_set_level(getenv("SAKER_TEST_LOG") ? LOG_LEVEL_DEBUG : LOG_LEVEL_OFF);
    rig->sim = sim_disk_create(seed);
    rig->make_rulebook = rulebook_create;
    rig->options = (struct local_store_options){.memory = 64 * KIB,
                                                .segment_size = RIG_SEGMENT,
                                                .disk = &rig->sim->disk,
                                                .wall_clock = rig_wall_clock,
                                                .seed = hash_bytes(SLICE("folder"), seed)};
    return rig;
}

static saker_status on_batch_done(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    struct rig_client *client = state;
    if (reply_limit_handle(&client->limit, &client->batch, msg)) return SAKER_OK;
    assert(msg == &client->batch.msg && msg->type == STORE_BATCH_DONE);
    client->out = false;
    return SAKER_OK;
}

static void ignore_log(void *arg, saker_log_level level, const char *line)
{
    (void)arg, (void)level, (void)line;
}

bool rig_start(struct rig *rig)
{
    static const saker_behavior behavior = {.receive = on_batch_done};
    saker_runtime_options options = {
        .simulated = true, .seed = rig->options.seed + rig->boots++, .log = ignore_log};
    saker_status status = saker_runtime_create(&options, &rig->runtime);
    for (struct rig_client *client = rig->clients; client < rig->clients + RIG_CLIENTS; client++)
        status |= saker_spawn(rig->runtime, &behavior, &(saker_spawn_options){.state = client},
                              &client->batch.reply_to);
    assert(status == SAKER_OK);
    running = rig->runtime;
    rig->sim->recovering = true;
    rig->store = local_store_open(rig->runtime, &rig->options, rig->make_rulebook(), &rig->error);
    rig->sim->recovering = false;
    return rig->store != NULL;
}

static void halt(struct rig *rig)
{
    if (!rig->runtime) return;
    wall_at_boot = rig_wall_clock();
    running = NULL;
    rig->sim->die_at = rig->sim->calls;
    saker_runtime_destroy(rig->runtime);
    store_destroy(rig->store);
    rig->runtime = NULL;
    rig->store = NULL;
}

void rig_crash(struct rig *rig, bool power_cut)
{
    halt(rig);
    for (struct rig_client *client = rig->clients; client < rig->clients + RIG_CLIENTS; client++) {
        arena_free(&client->batch.arena);
        memset(client, 0, sizeof *client);
    }
    sim_disk_restart(rig->sim, power_cut);
}

void rig_close(struct rig *rig)
{
    store_close(rig->store);
    rig_run_until_idle(rig);
    assert(!saker_alive(rig->runtime, rig->store->actor));
    rig_crash(rig, false);
}

void rig_destroy(struct rig *rig)
{
    rig_crash(rig, false);
    rig->sim->disk.destroy(&rig->sim->disk);
    free(rig);
}

int rig_teardown(void **state)
{
    rig_destroy(*state);
    return 0;
}

static bool step(struct rig *rig)
{
    bool stepped = !sim_disk_is_dead(rig->sim) && saker_sim_step(rig->runtime);
    sim_disk_end_step(rig->sim);
    return stepped;
}

void rig_run_until_idle(struct rig *rig)
{
    while (step(rig)) continue;
}

void rig_advance(struct rig *rig, int64_t ms)
{
    rig_run_until_idle(rig);
    if (rig->runtime)
        saker_sim_advance(rig->runtime, (uint64_t)ms);
    else
        rig_step_wall_clock(ms);
    sim_disk_end_step(rig->sim);
}

static void submit(struct rig *rig, struct rig_client *client)
{
    client->out = true;
    client->batch.first = client->batch.done;
    reply_limit_apply(&client->limit, &client->batch);
    if (rig->store && !store_submit(rig->store, &client->batch)) batch_return_unserved(&client->batch);
}

void rig_send(struct rig *rig, size_t client, struct op *ops, size_t count)
{
    struct batch *batch = &rig->clients[client].batch;
    assert(!rig->clients[client].out);
    arena_reset(&batch->arena);
    batch->ops = ops;
    batch->count = (uint32_t)count;
    batch->done = 0;
    submit(rig, &rig->clients[client]);
}

void rig_await(struct rig *rig, size_t index)
{
    struct rig_client *client = &rig->clients[index];
    for (int waited = 0; client->out || client->batch.done < client->batch.count;) {
        if (!client->out) submit(rig, client);
        if (step(rig)) continue;
        if (sim_disk_is_dead(rig->sim)) {
            halt(rig);
            for (size_t i = client->batch.first; i < client->batch.count; i++)
                client->batch.ops[i].status = OP_UNAVAILABLE;
            client->out = false;
            return;
        }
        assert(waited < LONGEST_AWAIT_MS && "the store never answered");
        waited++;
        rig_advance(rig, 1);
    }
}

struct op rig_do(struct rig *rig, struct op op)
{
    rig_send(rig, 0, &op, 1);
    rig_await(rig, 0);
    rig->clients[0].batch.ops = NULL;
    return op;
}

enum op_status rig_put(struct rig *rig, const char *queue, struct slice body)
{
    struct draft draft = {.body = body};
    return rig_do(rig,
                  (struct op){.kind = OP_PUT, .queue = slice_of(queue), .count = 1, .put.drafts = &draft})
        .status;
}

struct store_totals rig_totals(struct rig *rig)
{
    struct op list = rig_do(rig, (struct op){.kind = OP_LIST});
    return list.status == OP_OK ? *list.totals : (struct store_totals){0};
}

static char byte_of(uint32_t serial, size_t at)
{
    return (char)(at < sizeof serial ? serial >> (8 * at) : serial * 31 + at * 7 + (at >> 8));
}

struct slice serial_body(uint32_t serial, size_t size)
{
    static char body[LARGEST_BODY];
    assert(size >= sizeof serial && size <= sizeof body);
    for (size_t at = 0; at < size; at++) body[at] = byte_of(serial, at);
    return (struct slice){body, size};
}

uint32_t body_serial(struct slice body)
{
    uint32_t serial = 0;
    for (size_t at = 0; at < MIN(body.size, sizeof serial); at++)
        serial |= (uint32_t)(unsigned char)body.data[at] << (8 * at);
    for (size_t at = 0; at < body.size; at++)
        if (body.data[at] != byte_of(serial, at)) return 0;
    return serial;
}
