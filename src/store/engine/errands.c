/* errands.c: a partition's work that blocks. An errand touches only itself, the disk and the engine. */
#include "base/random.h"
#include "store/engine/convert.h"
#include "store/engine/node.h"

#define SMALLEST_SEGMENT (64 * KIB)
enum { SEGMENTS_IN_MAXMEMORY = 32, ID_BITS = 46 /* Each partition's ids are a range of their own. */ };

static bool probe(struct partition *partition, struct errand *errand)
{
    struct engine *engine = partition->disk.engine;
    struct word channel = node_channel(partition, partition->disk.node);
    if (!engine_disk_probe(&partition->disk, &errand->catalog, &errand->error)) return false;
    if (errand->is_following && errand->catalog.owner != partition->disk.node)
        engine_disk_forget(&partition->disk.disk);
    /* The subscription comes second, as it follows no redirection, but before any claim. */
    return (!errand->wants_bus ||
            (errand->bus = engine->subscribe(engine, partition->disk.tag, channel.text, &errand->error))) &&
           (errand->replicas = engine->replicas(engine, partition->disk.tag, &errand->error)) >= 0;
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
        .lowest_id = (int64_t)partition->number << ID_BITS};
    return info && (options->seed || random_fill(&options->seed, sizeof options->seed, error));
}

static bool convert(struct engine_disk *disk, struct errand *errand,
                    const struct local_store_options *options)
{
    struct journal_options journal = {.segment_size = options->segment_size,
                                      .memory = options->memory,
                                      .wall_now = disk->disk.wall_clock(&disk->disk),
                                      .fresh_seed = options->seed};
    disk->ignores_limit = true; /* It frees the old keys as it goes. */
    bool converted =
        convert_queues(disk->engine, &disk->disk, journal, &errand->catalog.old_tags, &errand->error);
    disk->ignores_limit = false;
    return converted && (engine_disk_note_conversion(disk, &errand->catalog.old_tags) ||
                         error_set(&errand->error, "cannot record that the store is converted"));
}

static bool claim(struct partition *partition, struct errand *errand)
{
    struct engine_disk *disk = &partition->disk;
    struct local_store_options options;
    bool converts = partition->number == 0 && !errand->catalog.is_converted;
    if (!errand->book) return error_set(&errand->error, "out of memory");
    if ((converts && !convert_check(disk->engine, &errand->error)) ||
        !choose_options(partition, &options, &errand->error) ||
        !engine_disk_claim(disk, &errand->catalog, &errand->error))
        return false;
    errand->fenced_at = (int64_t)saker_now_ms(disk->runtime);
    errand->claimed_end = disk->end;
    if (!converts || convert(disk, errand, &options)) {
        errand->store = local_store_open(disk->runtime, &options, errand->book, &errand->error);
        errand->book = NULL;
    }
    /* With the engine in order, the fault is in what it holds. */
    if (!errand->store && !disk->failed && disk->checked == disk->engine->disruptions)
        errand->error.code = ENGINE_UNFIT;
    if (!errand->store) disk->failed = true;
    return errand->store != NULL;
}

static saker_status run(saker_task *task)
{
    struct partition *partition = CONTAINER_OF(task, struct partition, errand.task);
    struct errand *errand = &partition->errand;
    if (errand->kind == ERRAND_RETIRE) {
        store_destroy(errand->store);
        errand->store = NULL;
        if (errand->releases) engine_disk_release(&partition->disk);
        partition->disk.failed = true;
    } else {
        errand->succeeded = (errand->kind == ERRAND_PROBE ? probe : claim)(partition, errand);
    }
    saker_msg_init(&errand->done, NODE_ERRAND_DONE, NULL);
    saker_send(partition->disk.runtime, errand->reply_to, &errand->done);
    return SAKER_OK;
}

void errand_start(struct partition *partition, enum errand_kind kind)
{
    struct node *node = partition->node;
    struct errand *errand = &partition->errand;
    *errand = (struct errand){.task.run = run,
                              .reply_to = saker_self(node->actor),
                              .kind = kind,
                              .began = node->now,
                              .wants_bus = !partition->bus,
                              .is_following = partition->role == FOLLOWING,
                              .releases = partition->releases,
                              .catalog = partition->catalog};
    if (kind == ERRAND_CLAIM) errand->book = partition_rulebook(partition, buffer_slice(&node->rulebook));
    if (kind == ERRAND_RETIRE) {
        errand->store = partition->store;
        partition->store = NULL;
    }
    /* A stage can be out of threads, or have been given a limit. The errand must be done all the same. */
    if (saker_stage_submit(node->errands, &errand->task) != SAKER_OK) run(&errand->task);
}

void errand_free(struct errand *errand)
{
    if (errand->bus) errand->bus->close(errand->bus);
    store_destroy(errand->store);
    rulebook_free(errand->book);
    *errand = (struct errand){0};
}
