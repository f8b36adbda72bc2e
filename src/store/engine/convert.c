/* convert.c: moves the queues of Redis layout 1 into a journal, a chunk at a time. A chunk is freed only once
 * its commit is durable, and what the journal has already is passed over, so it can be killed at any point.
 *
 * Layout 1 has one partition, or on a Cluster one for each tag. A partition is three keys:
 *   records  A hash: `m` for the partition, `q` and `l` for a queue and its labels, `p` for a large payload,
 *            and `x` for a parcel, which is a message on its way to another partition.
 *   index    A sorted set, whose members start with a line (6 bytes) and a kind (1). Line 0 lists the queues.
 *            Each has a line of dedupe keys and two of messages, where the kind is the state.
 *   timers   A sorted set, which also names the parcels.
 * Only `m` is left, in a format that old nodes refuse. */
#include "store/engine/convert.h"

#include "base/log.h"
#include "queue/attributes.h"
#include "queue/carry_over.h"

extern const struct slice embedded_convert_lua;

/* What the steps `look` and `lock` report of a partition. `lock` also shuts old nodes out. */
enum { LISTENERS, UNFINISHED, QUEUE_COUNT, RECEIPT_TAG, MESSAGE_COUNT, PARCEL_COUNT, MODE };
/* The steps `queues` and `parcels` free a chunk, and give the next one's rows and a note of how to free it. A
 * row belongs to the last queue or target before it. When no parcel is left, the partition is freed. */
enum { ROW_QUEUE = 1, ROW_MESSAGE, ROW_KEY, ROW_TARGET, ROW_PARCEL };
static const enum entry_state stored_states[] = {ENTRY_READY, ENTRY_HELD, ENTRY_DELAYED, ENTRY_LEASED,
                                                 ENTRY_OPEN};

struct conversion {
    struct engine *engine;
    struct error *error;
    unsigned partitions;
    bool unfinished;
    enum server_mode mode;
    int64_t next_id, parcel_counts[SHARD_TAGS];
    uint32_t tags[SHARD_TAGS];
    struct journal *journal;
    struct queue *queue;
};

static struct word old_key(const struct engine *engine, unsigned partition, const char *name)
{
    return engine->is_cluster ? word_of("%s:{%u}:%s", engine->url->prefix, tag_text(partition), name)
                              : word_of("%s:{all}:%s", engine->url->prefix, name);
}

#define OLD_KEY(name) slice_of(old_key(engine, partition, name).text)

static bool survey(struct conversion *conversion, bool lock)
{
    struct engine *engine = conversion->engine;
    conversion->partitions = engine->is_cluster ? SHARD_TAGS : 1;
    for (unsigned partition = 0; partition < conversion->partitions; partition++) {
        SCOPED_REPLY found = ENGINE_CALL(engine, partition, lock ? ENGINE_WRITE : ENGINE_READ,
                                         conversion->error, SLICE("EVAL"), embedded_convert_lua, SLICE("1"),
                                         OLD_KEY("records"), slice_of(lock ? "lock" : "look"));
        if (!found) return false;
        bool unfinished = reply_number_at(found, UNFINISHED), alive = reply_number_at(found, LISTENERS);
        bool has_queues = reply_number_at(found, QUEUE_COUNT) || reply_number_at(found, PARCEL_COUNT);
        if (alive || (unfinished && has_queues && engine->url->partitions > 1)) {
            error_set(conversion->error, "the prefix '%s' has the queues of an earlier saker: %s",
                      engine->url->prefix,
                      alive ? "stop all of its nodes, so that they can be converted"
                            : "they can be converted only with partitions=1");
            conversion->error->code = ENGINE_UNFIT;
            return false;
        }
        conversion->unfinished |= unfinished;
        conversion->mode = MAX(conversion->mode, (enum server_mode)reply_number_at(found, MODE));
        conversion->tags[partition] = (uint32_t)reply_number_at(found, RECEIPT_TAG);
        conversion->parcel_counts[partition] = reply_number_at(found, PARCEL_COUNT);
        /* A partition's nth message had the id n * partitions + partition. */
        conversion->next_id =
            MAX(conversion->next_id, (reply_number_at(found, MESSAGE_COUNT) + 1) * conversion->partitions);
    }
    return true;
}

bool convert_check(struct engine *engine, struct error *error)
{
    return survey(&(struct conversion){.engine = engine, .error = error}, false);
}

static bool has_not_failed(const struct conversion *conversion)
{
    const char *failure = journal_failure(conversion->journal);
    return !failure || error_set(conversion->error, "cannot convert the queues: %s", failure);
}

/* Runs the journal's tasks until all is durable and it has no maintenance to do. False if there were none. */
static bool run_tasks(struct journal *journal)
{
    for (bool ran = false;; ran = true) {
        struct disk_task *task = journal_failure(journal) ? NULL : journal_next_task(journal);
        if (!task && (journal_failure(journal) || !journal_wants_commit(journal))) return ran;
        if (!task && !(task = journal_commit(journal))) continue;
        task->work(task);
        journal_task_done(journal, task);
        journal_release_read(journal);
    }
}

static bool make_room(const struct conversion *conversion, size_t bytes)
{
    enum room room;
    while ((room = journal_reserve(conversion->journal, bytes, FOR_PUT)) == ROOM_SOON)
        if (!run_tasks(conversion->journal)) break;
    return has_not_failed(conversion) &&
           (room == ROOM_READY || error_set(conversion->error, "cannot convert the queues: no room"));
}

/* More than its records will take in the journal. */
static size_t cost_of(const redisReply *reply)
{
    enum { PER_VALUE = 48 };
    size_t bytes = PER_VALUE + reply_text(reply).size;
    for (size_t i = 0; i < reply_count(reply); i++) bytes += cost_of(reply_at(reply, i));
    return bytes;
}

/* Each chunk of a queue begins with its row. */
static struct queue *store_queue(struct model *model, const redisReply *row)
{
    struct queue *queue = queue_obtain(model, reply_text_at(row, 1));
    if (!queue || queue->described) return queue;
    queue->kept = reply_number_at(row, 2);
    queue->subscribed = reply_number_at(row, 3);
    queue->may_expire = reply_number_at(row, 4);
    queue->consuming_end = (enum list_end)reply_number_at(row, 5);
    queue->created_at = reply_number_at(row, 6);
    queue->configured_at = reply_number_at(row, 7);
    queue->position = reply_number_at(row, 8);
    struct buffer settings = {0};
    const redisReply *pairs = reply_at(row, 9);
    for (size_t i = 1; i < reply_count(pairs); i += 2) {
        struct word number = word_of("%lld", (long long)reply_number_at(pairs, i));
        struct slice value = reply_at(pairs, i)->str ? reply_text_at(pairs, i) : slice_of(number.text);
        attributes_add(&settings, &(struct attribute){.name = reply_text_at(pairs, i - 1), .value = value});
    }
    carry_over_queue(queue, &settings);
    buffer_free(&settings);
    return queue;
}

static int64_t parcel_id(const struct conversion *conversion, const redisReply *row)
{
    return reply_number_at(row, 11) + conversion->next_id;
}

static void store_message(const struct conversion *conversion, const redisReply *row, bool is_parcel)
{
    /* The old payload is the dedupe key and the attributes, if there is either, and then the body. */
    struct wire payload = {.rest = reply_text_at(row, 10)};
    struct wire envelope = {.rest = wire_get_bytes(&payload, (uint64_t)reply_number_at(row, 9))};
    struct slice key = wire_get_slice(&envelope);
    struct draft_options options = {.group = reply_text_at(row, 7),
                                    .source = reply_text_at(row, 8),
                                    .dedupe_key = key,
                                    .attributes = envelope.rest};
    struct draft draft = {.body = payload.rest, .options = &options};
    struct entry entry = {
        .put_at = reply_number_at(row, 1),
        .deliveries = (uint32_t)reply_number_at(row, 2),
        .until = reply_number_at(row, 3),
        .expires_at = reply_number_at(row, 4),
        .delivery_stamp = reply_number_at(row, 5),
        .origin = reply_number_at(row, 6),
        .id = is_parcel ? parcel_id(conversion, row) : reply_number_at(row, 11),
        .state = stored_states[(size_t)(reply_number_at(row, 12) - 1) % COUNT_OF(stored_states)]};
    if (is_parcel)
        carry_over_move(conversion->queue, entry, draft, (enum list_end)reply_number_at(row, 13));
    else
        carry_over_message(conversion->queue, entry, draft);
}

static bool store_row(struct conversion *conversion, const redisReply *row)
{
    struct model *model = journal_model(conversion->journal);
    int64_t kind = reply_number_at(row, 0);
    if (kind == ROW_PARCEL) {
        struct step step = {.model = model};
        bool has_moved;
        do has_moved = carry_over_has_moved(conversion->queue, parcel_id(conversion, row), &step);
        while (journal_read_for_step(conversion->journal, &step));
        journal_release_read(conversion->journal);
        if (step.obstacle) return error_set(conversion->error, "cannot convert the queues: a read failed");
        if (has_moved) return true;
    }
    if (!make_room(conversion, cost_of(row))) return false;
    if (kind == ROW_QUEUE) conversion->queue = store_queue(model, row);
    if (kind == ROW_TARGET)
        conversion->queue = carry_over_target(model, reply_text_at(row, 1), reply_number_at(row, 2));
    if (kind == ROW_MESSAGE || kind == ROW_PARCEL) store_message(conversion, row, kind == ROW_PARCEL);
    if (kind == ROW_KEY)
        carry_over_key(
            conversion->queue,
            &(struct draft_options){.group = reply_text_at(row, 1), .dedupe_key = reply_text_at(row, 2)},
            reply_number_at(row, 3), reply_number_at(row, 4), reply_number_at(row, 5));
    model_settle(model);
    return has_not_failed(conversion);
}

static bool move_chunks(struct conversion *conversion, unsigned partition, const char *step)
{
    struct engine *engine = conversion->engine;
    SCOPED_REPLY chunk = NULL;
    do {
        SCOPED_REPLY stored = chunk;
        chunk = ENGINE_CALL(engine, partition, ENGINE_WRITE, conversion->error, SLICE("EVAL"),
                            embedded_convert_lua, SLICE("3"), OLD_KEY("records"), OLD_KEY("index"),
                            OLD_KEY("timers"), slice_of(step), reply_text_at(stored, 1));
        for (size_t i = 0; i < reply_count(reply_at(chunk, 0)); i++)
            if (!store_row(conversion, reply_at(reply_at(chunk, 0), i))) return false;
        run_tasks(conversion->journal);
        if (!chunk || !has_not_failed(conversion)) return false;
    } while (reply_count(reply_at(chunk, 0)));
    return true;
}

static bool move_all(struct conversion *conversion)
{
    struct model *model = journal_model(conversion->journal);
    if (!make_room(conversion, 0)) return false;
    model->mode = conversion->mode;
    model->reserved_id = model->next_id = MAX(model->next_id, conversion->next_id);
    model->storage->server_changed(model->storage);
    for (unsigned partition = 0; partition < conversion->partitions; partition++)
        if (!move_chunks(conversion, partition, "queues")) return false;
    /* Parcels go behind all that their targets had. Each gets the same id on every try, so it arrives once.
     */
    for (unsigned partition = 0; partition < conversion->partitions; partition++) {
        if (!move_chunks(conversion, partition, "parcels")) return false;
        conversion->next_id += conversion->parcel_counts[partition];
    }
    log_info("converted the queues of an earlier saker");
    return true;
}

bool convert_queues(struct engine *engine, struct disk *disk, struct journal_options options,
                    struct old_tags *old_tags, struct error *error)
{
    struct conversion conversion = {.engine = engine, .error = error};
    if (!survey(&conversion, false) || (conversion.unfinished && !survey(&conversion, true))) return false;
    char *end = old_tags->bytes;
    for (unsigned partition = 0; partition < conversion.partitions; partition++)
        if (conversion.tags[partition]) end = wire_put_32(end, conversion.tags[partition]);
    old_tags->size = (size_t)(end - old_tags->bytes);
    if (!conversion.unfinished) return true;

    log_info("converting the queues of an earlier saker; nothing is served until that is done");
    /* SQS message ids show model_tag, and showed the first partition's tag. */
    options.fresh_seed = (options.fresh_seed << 32) | ((uint32_t)options.fresh_seed ^ conversion.tags[0]);
    options.sync_always = true;
    /* No setting may bear on what is restored: `journal = false`, for one, would lose it. */
    struct rulebook *book = rulebook_create();
    if (!book) return error_set(error, "out of memory");
    bool converted =
        (conversion.journal = journal_open(disk, &options, book, error)) && move_all(&conversion);
    journal_destroy(conversion.journal);
    return converted;
}
