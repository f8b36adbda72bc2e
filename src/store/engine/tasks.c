/* tasks.c: a partition's work that blocks. A task touches only itself, the disk and the engine. */
#include "base/random.h"
#include "store/engine/convert.h"
#include "store/engine/node.h"

#define SMALLEST_SEGMENT (64 * KIB)
enum { SEGMENTS_IN_MAXMEMORY = 32 };

static bool probe(struct partition *partition, struct engine_task *task)
{
    struct engine *engine = partition->disk.engine;
    struct word channel = node_channel(partition, partition->disk.node);
    if (!engine_disk_probe(&partition->disk, &task->catalog, &task->error)) return false;
    if (task->is_following && task->catalog.owner != partition->disk.node)
        engine_disk_forget(&partition->disk.disk);
    /* Subscribe after the probe, which follows any redirection and so corrects the route, but before any
     * claim. */
    return (!task->wants_bus ||
            (task->bus = engine->subscribe(engine, partition->disk.tag, channel.text, &task->error))) &&
           (task->replicas = engine->replicas(engine, partition->disk.tag, &task->error)) >= 0;
}

static bool choose_options(struct partition *partition, struct local_store_options *options,
                           struct error *error)
{
    const struct node *node = partition->node;
    SCOPED_REPLY info =
        ENGINE_CALL(node->engine, partition->disk.tag, ENGINE_READ, error, SLICE("INFO"), SLICE("memory"));
    int64_t count = node->store.partitions,
            limit = info_number(info, "maxmemory") / SEGMENTS_IN_MAXMEMORY / count;
    int64_t size = MIN(LARGEST_SEGMENT, node->options.segment_size);
    *options = (struct local_store_options){
        .sync_ms = SYNC_ALWAYS, /* Every commit is written at once; engine.sync says what it waits for. */
        .memory = MAX(node->options.memory / count, MIN(node->options.memory, MIB)),
        .segment_size = MAX(limit ? MIN(size, limit) : size, SMALLEST_SEGMENT),
        .disk = &partition->disk.disk,
        .seed = node->options.seed,
        .stores = (unsigned)count,
        .partition = partition->number};
    return info && (options->seed || random_fill(&options->seed, sizeof options->seed, error));
}

static bool convert(struct engine_disk *disk, struct engine_task *task,
                    const struct local_store_options *options)
{
    struct journal_options journal = {.segment_size = options->segment_size,
                                      .memory = options->memory,
                                      .wall_now = disk->disk.wall_clock(&disk->disk),
                                      .fresh_seed = options->seed};
    disk->ignores_limit = true; /* It frees the old keys as it goes. */
    bool converted =
        convert_queues(disk->engine, &disk->disk, journal, &task->catalog.old_tags, &task->error);
    disk->ignores_limit = false;
    return converted && (engine_disk_note_conversion(disk, &task->catalog.old_tags) ||
                         error_set(&task->error, "cannot record that the store is converted"));
}

static bool claim(struct partition *partition, struct engine_task *task)
{
    struct engine_disk *disk = &partition->disk;
    struct local_store_options options;
    bool converts = partition->number == 0 && !task->catalog.is_converted;
    if (!task->book) return error_set(&task->error, "out of memory");
    if ((converts && !convert_check(disk->engine, &task->error)) ||
        !choose_options(partition, &options, &task->error) ||
        !engine_disk_claim(disk, &task->catalog, &task->error))
        return false;
    task->fenced_at = (int64_t)saker_now_ms(disk->runtime);
    task->claimed_end = disk->end;
    if (!converts || convert(disk, task, &options)) {
        task->store = local_store_open(disk->runtime, &options, task->book, &task->error);
        task->book = NULL;
    }
    /* If the engine did not fail, the stored journal itself is at fault, and retrying will not help. */
    if (!task->store && !disk->failed && disk->repaired_at == disk->engine->disruptions)
        task->error.code = ENGINE_UNFIT;
    if (!task->store) disk->failed = true;
    return task->store != NULL;
}

static saker_status run(saker_task *base)
{
    struct partition *partition = CONTAINER_OF(base, struct partition, task.base);
    struct engine_task *task = &partition->task;
    if (task->kind == TASK_RETIRE) {
        store_destroy(task->store);
        task->store = NULL;
        if (task->releases) engine_disk_release(&partition->disk);
        partition->disk.failed = true;
    } else {
        task->succeeded = (task->kind == TASK_PROBE ? probe : claim)(partition, task);
    }
    saker_msg_init(&task->done, NODE_TASK_DONE, NULL);
    saker_send(partition->disk.runtime, task->reply_to, &task->done);
    return SAKER_OK;
}

void engine_task_start(struct partition *partition, enum task_kind kind)
{
    struct node *node = partition->node;
    struct engine_task *task = &partition->task;
    *task = (struct engine_task){.base.run = run,
                                 .reply_to = saker_self(node->actor),
                                 .kind = kind,
                                 .began = node->now,
                                 .wants_bus = !partition->bus,
                                 .is_following = partition->role == FOLLOWING,
                                 .releases = partition->releases,
                                 .catalog = partition->catalog};
    if (kind == TASK_CLAIM) task->book = partition_rulebook(partition, buffer_slice(&node->rulebook));
    if (kind == TASK_RETIRE) {
        task->store = partition->store;
        partition->store = NULL;
    }
    /* A stage can be out of threads, or have been given a limit. The task must be done all the same. */
    if (saker_stage_submit(node->stage, &task->base) != SAKER_OK) run(&task->base);
}

void engine_task_free(struct engine_task *task)
{
    if (task->bus) task->bus->close(task->bus);
    store_destroy(task->store);
    rulebook_free(task->book);
    *task = (struct engine_task){0};
}
