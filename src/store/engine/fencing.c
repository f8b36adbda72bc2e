/* fencing.c: fencing, which stops a former owner from writing, and repair of the log after the engine's
 * failovers.
 *
 * Every write goes through journal.lua, which refuses it unless it carries the owner's fencing token. A claim
 * puts the new token on the catalog, then on each segment that the former owner could still write to, and
 * only then reads the log.
 *
 * A promoted replica may lack the end of the log. So after any disruption, and before it acknowledges
 * anything more, the owner compares the segments' lengths with what it has written, and writes the missing
 * bytes again. */
#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/random.h"
#include "base/wire.h"
#include "store/engine/engine_disk.h"

enum { LAYOUT = 2, REFUSED = -1, MOST_REPAIRS = 20, EPOCH_DIGITS = 16, CLOCK_SAMPLE_MS = 100 };

extern const struct slice embedded_journal_lua;

static struct word token_of(int64_t epoch, uint64_t node)
{
    return word_of("%0*lld%016llx", EPOCH_DIGITS, (long long)epoch, (unsigned long long)node);
}

#define OWN_TOKEN(disk) slice_of(token_of((disk)->epoch, (disk)->node).text)

bool engine_disk_fail(struct engine_disk *disk, const char *why)
{
    if (!atomic_exchange(&disk->failed, true))
        log_warn("cannot write to partition %u: %s", disk->partition, why);
    return false;
}

/* Runs one step of journal.lua on a segment, or on the catalog if `segment` is NULL. Returns the step's
 * result, or REFUSED. */
static int64_t run_step(struct engine_disk *disk, const struct segment_key *segment, const char *step,
                        struct slice first, struct slice second, struct slice third)
{
    if (disk->failed) return REFUSED;
    struct error error;
    struct word key = segment ? segment_key_name(disk, segment) : disk->catalog;
    SCOPED_REPLY reply = ENGINE_CALL(disk->engine, segment ? segment->tag : disk->tag, ENGINE_WRITE, &error,
                                     SLICE("EVAL"), embedded_journal_lua, SLICE("1"), slice_of(key.text),
                                     slice_of(step), OWN_TOKEN(disk), first, second, third);
    if (!reply) engine_disk_fail(disk, error.text);
    return reply ? reply_number(reply) : REFUSED;
}

/* Marks the disk as failed if the script refused a step. */
static bool check_granted(struct engine_disk *disk, int64_t result)
{
    return result != REFUSED || engine_disk_fail(disk, "this node no longer owns it");
}

static bool set_field(struct engine_disk *disk, const char *field, struct slice value)
{
    disk->version++;
    return check_granted(disk, run_step(disk, NULL, "set", NUMBER(disk->version), slice_of(field), value));
}

/* Puts this owner's token on a segment, and sets `measured` to its length. If it had another token, it is
 * first truncated to `cut`, unless that is 0. */
static bool fence(struct engine_disk *disk, struct segment_key *segment, int64_t cut)
{
    segment->measured = run_step(disk, segment, "fence", cut ? NUMBER(cut) : SLICE(""), SLICE(""), SLICE(""));
    return check_granted(disk, segment->measured);
}

static int64_t append(struct engine_disk *disk, const struct segment_key *segment, struct slice bytes,
                      int64_t offset)
{
    return run_step(disk, segment, "append", NUMBER(offset), bytes, SLICE(""));
}

static bool remove_key(struct engine_disk *disk, const struct segment_key *segment)
{
    return check_granted(disk, run_step(disk, segment, "remove", SLICE(""), SLICE(""), SLICE("")));
}

/* The catalog's list is the layout's number, the segments' header, and five numbers for each segment. */
static bool save_list(struct engine_disk *disk)
{
    struct buffer list = {0};
    pthread_mutex_lock(&disk->lock);
    disk->catalog_changed = false;
    wire_add(&list, LAYOUT);
    buffer_add(&list, (struct slice){disk->header, SEGMENT_HEADER_SIZE});
    for (size_t at = 0; at < disk->segments.size; at++) {
        const struct segment_key *segment = segment_key_at(disk, at);
        const int64_t numbers[] = {segment->number, segment->tag, segment->epoch, segment->serial,
                                   segment->size};
        for (size_t i = 0; i < COUNT_OF(numbers); i++) wire_add(&list, (uint64_t)numbers[i]);
    }
    pthread_mutex_unlock(&disk->lock);
    bool saved = list.failed ? engine_disk_fail(disk, "out of memory")
                             : set_field(disk, "segments", buffer_slice(&list));
    buffer_free(&list);
    return saved;
}

static struct slice read_list_head(struct wire *list)
{
    list->failed |= list->rest.size && wire_get(list) != LAYOUT;
    return list->rest.size ? wire_get_bytes(list, SEGMENT_HEADER_SIZE) : SLICE("");
}

static bool read_listed(struct wire *list, struct segment_key *segment)
{
    if (list->failed || list->rest.size == 0) return false;
    *segment = (struct segment_key){.number = (uint32_t)wire_get(list)};
    segment->tag = (unsigned)(wire_get(list) % SHARD_TAGS);
    segment->epoch = (int64_t)wire_get(list);
    segment->serial = (int64_t)wire_get(list);
    segment->size = (int64_t)(uint32_t)wire_get(list);
    return !list->failed;
}

void engine_disk_note_loss(struct engine_disk *disk, uint32_t number)
{
    if (!disk->loss)
        log_error("%s has lost acknowledged commits, up to segment %u, that this node cannot write again",
                  disk->catalog.text, number);
    disk->loss = MAX(number, 1);
}

/* The first half of a repair. Fences and measures the retained segments, truncating whatever another owner
 * wrote past what this one knows. Then it checks older segments, back to the last on each shard. One that is
 * short cannot be repaired, and is reported as a loss.
 *
 * Returns false if the owner must drop its state because of such a loss. On a single server the keys are then
 * a consistent earlier state of the journal, which can be opened. A cluster's shards roll back independently,
 * so there the owner's state is the better one to keep. */
static bool fence_and_measure(struct engine_disk *disk)
{
    uint32_t gap = 0;
    struct error error;
    for (size_t at = disk->segments.size, whole = 0;
         !disk->failed && whole < (disk->engine->is_cluster ? SHARD_TAGS : 1) && at-- > 0;) {
        struct segment_key *segment = segment_key_at(disk, at);
        if (segment->retained.size || segment->length == SEGMENT_HEADER_SIZE) {
            fence(disk, segment, segment->length);
            continue;
        }
        SCOPED_REPLY length = ENGINE_CALL(disk->engine, segment->tag, ENGINE_READ, &error, SLICE("STRLEN"),
                                          slice_of(segment_key_name(disk, segment).text));
        if (!length) engine_disk_fail(disk, error.text);
        whole = !length || reply_number(length) >= segment->length ? whole + 1 : 0;
        if (whole) continue;
        gap = MAX(gap, segment->number);
        if (!disk->engine->is_cluster) break;
        pthread_mutex_lock(&disk->lock);
        segment->length = 0; /* So that it is reported once. */
        pthread_mutex_unlock(&disk->lock);
    }
    if (gap) engine_disk_note_loss(disk, gap);
    return !gap || disk->engine->is_cluster;
}

/* The second half of a repair. Writes the missing bytes again, and removes the segments that the engine lists
 * in `stored` and this owner no longer has. */
static bool restore(struct engine_disk *disk, struct slice stored)
{
    for (size_t at = 0; at < disk->segments.size; at++) {
        const struct segment_key *segment = segment_key_at(disk, at);
        if (disk->failed || (size_t)segment->measured >= segment->retained.size) continue;
        struct slice missing = slice_skip(buffer_slice(&segment->retained), (size_t)segment->measured);
        if (check_granted(disk, append(disk, segment, missing, segment->measured)))
            log_warn("wrote %zu bytes of partition %u again, which the engine had lost", missing.size,
                     disk->partition);
    }
    struct wire list = {.rest = stored};
    read_list_head(&list);
    for (struct segment_key listed; read_listed(&list, &listed);) {
        const struct segment_key *known = segment_key_find(disk, listed.number);
        if (!known || known->epoch != listed.epoch || known->serial != listed.serial)
            remove_key(disk, &listed);
    }
    /* The catalog comes last. If it still has this owner's token, then nobody can have claimed the journal
     * before the segments above were fenced. */
    return save_list(disk);
}

static int64_t epoch_of(struct slice token)
{
    int64_t epoch;
    return slice_to_int(slice_prefix(token, EPOCH_DIGITS), &epoch) ? epoch : 0;
}

static redisReply *read_owner(struct engine_disk *disk)
{
    struct error error;
    redisReply *token = ENGINE_CALL(disk->engine, disk->tag, ENGINE_READ, &error, SLICE("HGET"),
                                    slice_of(disk->catalog.text), SLICE("owner"));
    if (!token) engine_disk_fail(disk, error.text);
    return token;
}

bool engine_disk_verify_owner(struct engine_disk *disk)
{
    SCOPED_REPLY token = read_owner(disk);
    return slice_equal(reply_text(token), OWN_TOKEN(disk)) && disk->repaired_at == disk->engine->disruptions;
}

/* Compare-and-swap on the catalog's owner: replaces `token` with this node's. Returns the catalog's list of
 * segments. */
static redisReply *replace_owner(struct engine_disk *disk, struct slice token, struct error *error)
{
    return ENGINE_CALL(disk->engine, disk->tag, ENGINE_WRITE, error, SLICE("EVAL"), embedded_journal_lua,
                       SLICE("1"), slice_of(disk->catalog.text), SLICE("claim"), OWN_TOKEN(disk), token);
}

static bool repair(struct engine_disk *disk)
{
    uint64_t disruptions = disk->engine->disruptions;
    struct error error;
    SCOPED_REPLY token = disk->failed ? NULL : read_owner(disk);
    if (!token) return false;
    bool lost_claim = epoch_of(reply_text(token)) < disk->epoch;
    SCOPED_REPLY list = replace_owner(disk, lost_claim ? reply_text(token) : OWN_TOKEN(disk), &error);
    if (!list) return engine_disk_fail(disk, error.text);
    if (!check_granted(disk, reply_number(list))) return false;
    if (!fence_and_measure(disk))
        return engine_disk_fail(disk, "the engine has gone back to an earlier state");
    /* The former owner may have written where this one had, so no length can be trusted. */
    for (size_t at = 0; lost_claim && at < disk->segments.size; at++)
        segment_key_at(disk, at)->measured = SEGMENT_HEADER_SIZE;
    if (!restore(disk, reply_text(list))) return false;
    disk->repaired_at = disruptions;
    return true;
}

static bool repair_if_disrupted(struct engine_disk *disk)
{
    return disk->repaired_at == disk->engine->disruptions ? !disk->failed : repair(disk);
}

bool fenced_append(struct engine_disk *disk, const struct segment_key *segment, struct slice bytes,
                   int64_t offset)
{
    for (int attempt = 0; attempt < MOST_REPAIRS && repair_if_disrupted(disk); attempt++) {
        if (append(disk, segment, bytes, offset) == REFUSED)
            repair(disk);
        else if (disk->repaired_at == disk->engine->disruptions)
            return true;
    }
    return engine_disk_fail(disk, "the engine keeps changing");
}

bool fenced_create(struct engine_disk *disk, const struct segment_key *segment)
{
    struct segment_key copy = *segment;
    return fence(disk, &copy, SEGMENT_HEADER_SIZE);
}

/* The checkpoint that frees a segment must be there before the segment goes. */
bool fenced_remove(struct engine_disk *disk, const struct segment_key *segment)
{
    return repair_if_disrupted(disk) && remove_key(disk, segment);
}

bool fenced_save_catalog(struct engine_disk *disk)
{
    return repair_if_disrupted(disk) && (!disk->catalog_changed || save_list(disk));
}

bool engine_disk_note_conversion(struct engine_disk *disk, const struct old_tags *old_tags)
{
    pthread_mutex_lock(&disk->writing);
    bool noted = set_field(disk, "old_tags", (struct slice){old_tags->bytes, old_tags->size});
    pthread_mutex_unlock(&disk->writing);
    return noted;
}

void engine_disk_release(struct engine_disk *disk)
{
    pthread_mutex_lock(&disk->writing);
    set_field(disk, "owner", slice_of(token_of(disk->epoch, 0).text));
    disk->failed = true;
    engine_disk_forget(&disk->disk);
    pthread_mutex_unlock(&disk->writing);
}

/* Reads the list, and fences the spares and the active segment, which it then retains. */
static bool load(struct engine_disk *disk, struct slice stored, struct error *error)
{
    struct wire list = {.rest = stored};
    put_slice(disk->header, read_list_head(&list));
    for (struct segment_key listed; read_listed(&list, &listed);) segment_key_add(disk, listed);
    if (list.failed) {
        error_set(error, "%s is damaged, or was written by a later saker", disk->catalog.text);
        error->code = ENGINE_UNFIT;
        return false;
    }
    uint64_t end = 0;
    for (size_t at = disk->segments.size; !end && at-- > 0 && fence(disk, segment_key_at(disk, at), 0);) {
        struct segment_key *segment = segment_key_at(disk, at);
        if ((segment->length = segment->measured) == SEGMENT_HEADER_SIZE) continue;
        SCOPED_REPLY bytes = ENGINE_CALL(disk->engine, segment->tag, ENGINE_READ, error, SLICE("GET"),
                                         slice_of(segment_key_name(disk, segment).text));
        buffer_add(&segment->retained, reply_text(bytes));
        if (segment->retained.size != (size_t)segment->length) return false;
        end = position_at(segment->number, (uint64_t)segment->length);
    }
    if (disk->failed) return false;
    disk->end = end;
    disk->opened_epoch = disk->epoch;
    return true;
}

static bool claim(struct engine_disk *disk, const struct catalog *catalog, struct error *error)
{
    /* If this node was the last owner, it knows better than the engine what the log is. */
    if (catalog->owner != disk->node || catalog->epoch < disk->opened_epoch) engine_disk_forget(&disk->disk);
    disk->epoch = MAX(disk->epoch, catalog->epoch) + 1;
    disk->version = 0;
    disk->leased_until = 0;
    disk->repaired_at = disk->engine->disruptions;
    SCOPED_REPLY stored = replace_owner(disk, slice_of(catalog->token.text), error);
    if (!stored) return false;
    if (reply_number(stored) == REFUSED) return error_set_errno(error, EBUSY, "another node has claimed it");
    error_set(error, "cannot open %s, as the engine keeps changing or failing", disk->catalog.text);
    disk->failed = false;
    if (disk->segments.size && fence_and_measure(disk)) return restore(disk, reply_text(stored));
    engine_disk_forget(&disk->disk);
    if (load(disk, reply_text(stored), error) && disk->repaired_at == disk->engine->disruptions) return true;
    engine_disk_forget(&disk->disk);
    return false;
}

bool engine_disk_claim(struct engine_disk *disk, const struct catalog *catalog, struct error *error)
{
    pthread_mutex_lock(&disk->writing);
    bool claimed = claim(disk, catalog, error);
    disk->failed |= !claimed;
    pthread_mutex_unlock(&disk->writing);
    return claimed;
}

bool engine_disk_probe(struct engine_disk *disk, struct catalog *catalog, struct error *error)
{
    struct engine *engine = disk->engine;
    char secret[SECRET_SIZE];
    if (!random_fill(secret, sizeof secret, error)) return false;
    int64_t began = (int64_t)saker_now_ms(disk->runtime), partitions = 0;
    SCOPED_REPLY reply =
        ENGINE_CALL(engine, disk->tag, ENGINE_READ, error, SLICE("EVAL"), embedded_journal_lua, SLICE("1"),
                    slice_of(disk->catalog.text), SLICE("probe"), SLICE(""), NUMBER(engine->url->partitions),
                    (struct slice){secret, sizeof secret});
    if (!reply) return false;
    int64_t now = (int64_t)saker_now_ms(disk->runtime);
    /* Treating the engine's time as read at `now` puts this clock slightly behind the engine's, never ahead,
     * so no deadline comes early. */
    if (now - began < CLOCK_SAMPLE_MS || !disk->clock_skew)
        disk->clock_skew = reply_number_at(reply, 1) - now;

    const redisReply *fields = reply_at(reply, 0), *old_tags = reply_at(fields, 3);
    struct slice token = reply_text_at(fields, 0);
    *catalog =
        (struct catalog){.token = word_of("%.*s", SLICE_ARGS(token)),
                         .is_converted = old_tags && old_tags->type != REDIS_REPLY_NIL,
                         .old_tags.size = MIN(reply_text(old_tags).size, sizeof catalog->old_tags.bytes)};
    if ((catalog->epoch = epoch_of(token)))
        catalog->owner = strtoull(catalog->token.text + EPOCH_DIGITS, NULL, 16);
    put_slice(catalog->secret, slice_prefix(reply_text_at(fields, 2), SECRET_SIZE));
    put_slice(catalog->old_tags.bytes, slice_prefix(reply_text(old_tags), catalog->old_tags.size));
    if (slice_to_int(reply_text_at(fields, 1), &partitions) && partitions != engine->url->partitions) {
        error_set(error, "this prefix was first used with partitions=%lld, which the URL must give too",
                  (long long)partitions);
        error->code = ENGINE_UNFIT;
        return false;
    }
    if (!disk->failed && catalog->epoch < disk->epoch) engine->disruptions++;
    if (disk->failed || disk->repaired_at == engine->disruptions) return true;
    pthread_mutex_lock(&disk->writing);
    repair_if_disrupted(disk);
    pthread_mutex_unlock(&disk->writing);
    return true;
}
