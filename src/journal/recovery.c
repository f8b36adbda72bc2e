/* recovery.c: rebuilds the model from the newest checkpoint and the commits after it. It only reads.
 *
 * A commit that is missing or fails its checksum is damage if a later valid one shows that it had been
 * synced: it is reported and passed over. Otherwise it is a torn tail, and the log ends there. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "journal/internal.h"

/* After damage, ids start this much further on: the lost commits may have given some out. */
#define IDS_SKIPPED (INT64_C(1) << 32)

struct recovery {
    struct journal *journal;
    struct error *error;
    struct buffer bytes;
    const struct segment *loaded; /* The segment that `bytes` holds in full, or NULL. */
    struct commit_header last;    /* The last valid commit anywhere; sequence 0 if there is none. */
    struct recovered *result;
    bool lost_commits;
    struct file_name renamed; /* A segment whose file has gained a suffix, such as ".gz". */
};

bool fail_for_missing_segment(const struct journal *journal, uint32_t number, struct error *error)
{
    return error_set(error,
                     "%s/%s is missing. Restore it, or create an empty file of that name to start without "
                     "the messages that it held",
                     journal->disk->name, segment_name(number).text);
}

bool segment_read(struct journal *journal, const struct segment *segment, int64_t most, struct buffer *into,
                  struct error *error)
{
    struct disk *disk = journal->disk;
    size_t size = (size_t)MIN(MIN(most, segment->size), UINT32_MAX);
    into->size = 0;
    if (!buffer_reserve(into, size)) return error_set(error, "out of memory");
    int file = disk->open(disk, segment_name(segment->number).text, DISK_READ);
    int64_t got = file < 0 ? file : disk->read(disk, file, into->data, size, 0);
    if (file >= 0) disk->close(disk, file);
    if (got < 0)
        return error_set_errno(error, (int)-got, "cannot read %s/%s", disk->name,
                               segment_name(segment->number).text);
    into->size = (size_t)got;
    return true;
}

static bool load(struct recovery *recovery, const struct segment *segment)
{
    if (recovery->loaded == segment) return true;
    recovery->loaded = segment;
    return segment_read(recovery->journal, segment, INT64_MAX, &recovery->bytes, recovery->error);
}

static void note_file(void *context, const char *name, int64_t size)
{
    struct recovery *recovery = context;
    struct file_name start = {0};
    memcpy(start.text, name, MIN(strlen(name), strlen(segment_name(1).text)));
    if (segment_number(name))
        segment_add(recovery->journal, segment_number(name), size);
    else if (segment_number(start.text))
        recovery->renamed = start;
}

/* Every segment has the same header, so one intact header gives the seed for all. */
static bool check_header(struct recovery *recovery, struct segment *segment, bool *seed_known)
{
    struct journal *journal = recovery->journal;
    struct file_name name = segment_name(segment->number);
    uint64_t seed;
    uint32_t version;
    if (!segment_read(journal, segment, SEGMENT_HEADER_SIZE, &recovery->bytes, recovery->error)) return false;
    enum header_status status = segment_header_read(buffer_slice(&recovery->bytes), &seed, &version);
    if (status == HEADER_LATER_VERSION)
        return error_set(recovery->error,
                         "%s/%s is in format %" PRIu32 ", and this saker reads only formats up to %d",
                         journal->disk->name, name.text, version, FORMAT_VERSION);
    if (status == HEADER_DAMAGED) return true;
    if (*seed_known && seed != journal->model->seed)
        return error_set(recovery->error,
                         "%s/%s belongs to a different data folder than the segments after it",
                         journal->disk->name, name.text);
    journal->model->seed = seed;
    segment->has_old_header = version < FORMAT_VERSION;
    return *seed_known = segment->has_header = true;
}

static bool list_segments(struct recovery *recovery)
{
    struct journal *journal = recovery->journal;
    int status = journal->disk->list(journal->disk, note_file, recovery);
    if (journal->model->failed) return error_set(recovery->error, "out of memory");
    if (status < 0) return error_set_errno(recovery->error, -status, "cannot list %s", journal->disk->name);
    if (journal->segments.size == 0 && recovery->renamed.text[0])
        return error_set(
            recovery->error,
            "%s has no segment, but a compressed or renamed %s: restore the segments, or use another folder",
            journal->disk->name, recovery->renamed.text);
    bool seed_known = false;
    for (size_t i = journal->segments.size; i-- > 0;)
        if (!check_header(recovery, segment_at(journal, i), &seed_known)) return false;
    if (journal->segments.size && !seed_known)
        return error_set(recovery->error,
                         "no segment in %s has a whole header: restore the folder from a backup",
                         journal->disk->name);
    for (size_t i = 0; i < journal->segments.size; i++)
        if (!segment_at(journal, i)->has_header)
            report_damage(journal, segment_at(journal, i)->number, "its header is damaged");
    return true;
}

static uint64_t end_of(const struct commit_header *commit)
{
    return commit->position + commit_align(commit->size);
}

static bool next_commit(const struct recovery *recovery, uint64_t position, struct commit_header *commit)
{
    return commit_find(buffer_slice(&recovery->bytes), position, recovery->journal->model->seed, commit);
}

/* Finds the last valid commit. There may be many spares, so it reads only the start of each segment, from
 * the newest back, until one begins with a commit. */
static bool find_last_commit(struct recovery *recovery)
{
    struct journal *journal = recovery->journal;
    size_t first = journal->segments.size - 1;
    for (; first > 0; first--) {
        const struct segment *segment = segment_at(journal, first);
        if (!segment_read(journal, segment, SEGMENT_HEADER_SIZE + COMMIT_HEADER_SIZE, &recovery->bytes,
                          recovery->error))
            return false;
        if (commit_starts_at(buffer_slice(&recovery->bytes),
                             position_at(segment->number, SEGMENT_HEADER_SIZE), journal->model->seed))
            break;
    }
    /* Also search the next segment, whose first commit may be damaged, and the earlier ones, as the commit
     * just found may be torn. */
    for (size_t at = MIN(first + 2, journal->segments.size); at-- > 0 && recovery->last.sequence == 0;) {
        const struct segment *segment = segment_at(journal, at);
        if (!load(recovery, segment)) return false;
        uint64_t position = position_at(segment->number, SEGMENT_HEADER_SIZE);
        while (next_commit(recovery, position, &recovery->last)) position = end_of(&recovery->last);
    }
    return true;
}

static bool read_part(struct recovery *recovery, struct extent extent, struct buffer *into)
{
    struct journal *journal = recovery->journal;
    uint32_t number = segment_of(extent.location);
    const struct segment *segment = segment_find(journal, number);
    char *end = segment && extent.size <= segment->size ? buffer_reserve(into, extent.size) : NULL;
    if (into->failed) return error_set(recovery->error, "out of memory");
    if (!end || read_stored_twice(journal, extent, end) != READ_OK)
        return error_set(recovery->error,
                         "the checkpoint in %s/%s cannot be read: restore the folder from a backup",
                         journal->disk->name, segment_name(number).text);
    into->size += extent.size;
    return true;
}

/* Leaves the result's end at the place where the replay begins. */
static bool load_checkpoint(struct recovery *recovery)
{
    struct buffer root = {0}, manifest = {0};
    bool loaded = read_part(recovery, recovery->last.checkpoint, &root);
    struct wire in = {.rest = buffer_slice(&root)};
    recovery->result->end = wire_get(&in);
    recovery->result->next_sequence = wire_get(&in);
    while (loaded && in.rest.size) loaded = read_part(recovery, read_extent(&in), &manifest);
    loaded = loaded && replay_records(recovery->journal, buffer_slice(&manifest), 0, recovery->error);
    recovery->journal->published_root = recovery->last.checkpoint;
    recovery->journal->last_checkpoint_bytes = recovery->journal->last_manifest_bytes =
        2 * (int64_t)manifest.size;
    buffer_free(&root);
    buffer_free(&manifest);
    return loaded;
}

static void note_lost_commits(struct recovery *recovery, const struct commit_header *after)
{
    const struct recovered *result = recovery->result;
    /* If the next valid commit is the first of its segment, the lost ones were at the end of the segment
     * before. */
    bool here = offset_of(after->position) > SEGMENT_HEADER_SIZE;
    uint32_t number =
        here ? segment_of(after->position) : MAX(segment_of(after->position) - 1, segment_of(result->end));
    report_damage(recovery->journal, number,
                  "commits %" PRIu64 " to %" PRIu64 " are damaged, and their changes lost",
                  result->next_sequence, after->sequence - 1);
    recovery->lost_commits = true;
}

static bool replay_segment(struct recovery *recovery, const struct segment *segment)
{
    struct recovered *result = recovery->result;
    if (!load(recovery, segment)) return false;
    uint64_t position = MAX(result->end, position_at(segment->number, SEGMENT_HEADER_SIZE));
    for (struct commit_header commit;
         position <= recovery->last.position && next_commit(recovery, position, &commit);) {
        if (commit.sequence < result->next_sequence)
            return error_set(recovery->error,
                             "%s/%s has commits out of order: it is from another copy of the folder",
                             recovery->journal->disk->name, segment_name(segment->number).text);
        if (commit.sequence > result->next_sequence) {
            if (commit.sequence - 1 > recovery->last.synced) return true;
            note_lost_commits(recovery, &commit);
        }
        struct slice records = {recovery->bytes.data + offset_of(commit.position), commit.size};
        if (!replay_records(recovery->journal, slice_skip(records, COMMIT_HEADER_SIZE),
                            commit.position + COMMIT_HEADER_SIZE, recovery->error))
            return false;
        recovery->journal->replay_cost += commit.size;
        if (commit.sequence > recovery->last.synced && !result->unsynced) result->unsynced = commit.position;
        result->end = position = end_of(&commit);
        result->next_sequence = commit.sequence + 1;
    }
    return true;
}

static bool replay_log(struct recovery *recovery)
{
    struct journal *journal = recovery->journal;
    struct recovered *result = recovery->result;
    result->begin = result->end;
    /* While a server is running, the earlier read may have missed a commit that was still being written,
     * so read the segment again. */
    if (journal->inspection) recovery->loaded = NULL;
    uint32_t newest = segment_at(journal, journal->segments.size - 1)->number;
    uint32_t last = recovery->last.sequence ? segment_of(recovery->last.position) : 1;
    for (uint32_t number = segment_of(result->end); number && number <= newest; number++) {
        const struct segment *segment = segment_find(journal, number);
        if (!segment) return fail_for_missing_segment(journal, number, recovery->error);
        if (number <= last && recovery->last.sequence && !replay_segment(recovery, segment)) return false;
    }
    result->end = MAX(result->end, position_at(last, SEGMENT_HEADER_SIZE));
    result->unsynced =
        result->unsynced ? MAX(result->unsynced, position_at(last, SEGMENT_HEADER_SIZE)) : result->end;
    result->stale_end = MAX(end_of(&recovery->last), result->end);
    return true;
}

bool recover(struct journal *journal, struct recovered *recovered, struct error *error)
{
    struct recovery recovery = {.journal = journal, .error = error, .result = recovered};
    struct model *model = journal->model;
    *recovered = (struct recovered){.next_sequence = 1};
    model->now = journal->options.wall_now;
    bool done = list_segments(&recovery);
    if (done && journal->segments.size) {
        recovered->end = position_at(1, SEGMENT_HEADER_SIZE);
        done = find_last_commit(&recovery);
        model->clock_offset = journal->clock_offset = recovery.last.clock_offset;
        model->now = MAX(model->now + model->clock_offset, recovery.last.time);
        done = done && (recovery.last.checkpoint.size == 0 || load_checkpoint(&recovery)) &&
               replay_log(&recovery);
    }
    if (done && (journal_note_loss(journal) || recovery.lost_commits)) model->next_id += IDS_SKIPPED;
    buffer_free(&recovery.bytes);
    return done;
}
