/* room.c: decides who may use the allocated space that is left.
 *
 * The log is only ever written into segments that were allocated beforehand, so a write cannot hit ENOSPC.
 * But freeing a segment takes a checkpoint, and writing a checkpoint takes room. So some spares are held
 * back as *headroom*, and a full disk can always drain, by this rule:
 *
 *   Maintenance uses the headroom only for what it has calculated will free more room than it takes
 *   (reclaim.c), and requests leave it the room to do so.
 *
 * Puts are refused at least one segment before other changes are. When those reach the headroom too, they
 * wait for maintenance, and borrow from the headroom only if maintenance can free nothing. */
#include "base/log.h"
#include "journal/internal.h"

enum {
    LARGE_COMMIT = 256 << 10,
    LEAST_SLACK = 8 << 10,
    MOST_OPTIONAL_BYTES = 24 << 10 /* About a page of leases. */
};

int64_t room_slack(const struct journal *journal)
{
    return MAX(journal->options.segment_size / 64, LEAST_SLACK);
}

size_t spares_to_keep(const struct journal *journal, enum purpose purpose)
{
    if (purpose == FOR_MAINTENANCE) return 0;
    /* The headroom is counted in whole spares, because the active segment can be freed only by moving on
     * to another. It holds two checkpoints, because a crash can waste one. Puts also leave a segment for
     * other changes, and room for the old checkpoint, which is kept until the new one is complete. */
    int64_t bytes = checkpoint_estimate_after_timers(journal), size = journal->options.segment_size;
    return (size_t)(purpose == FOR_PUT ? 2 + 3 * bytes / size : 1 + 2 * bytes / size);
}

int64_t room_in_active(const struct journal *journal)
{
    return MAX(journal->active->size - room_slack(journal) - offset_of(journal_tail(journal)), 0);
}

static bool fits_in_active(const struct journal *journal, int64_t bytes)
{
    return !journal->active->victim &&
           offset_of(journal_tail(journal)) + bytes + room_slack(journal) <= journal->active->size;
}

int64_t room_after(const struct journal *journal, int64_t bytes)
{
    int64_t in_spares = (int64_t)journal->spares * (journal->options.segment_size - room_slack(journal));
    return in_spares + (fits_in_active(journal, bytes) ? room_in_active(journal) : 0) - bytes;
}

bool disk_is_full(const struct journal *journal)
{
    /* `allocation_failed` is cleared during each retry, and the disk must count as full meanwhile. */
    return (journal->allocation_failed || journal->model->totals.disk_full) &&
           journal->spares <= spares_to_keep(journal, FOR_PUT);
}

void room_note_allocation(struct journal *journal, bool failed)
{
    journal->allocation_failed = failed;
    bool refusing = failed && disk_is_full(journal), *reported = &journal->model->totals.disk_full;
    if (refusing && !*reported)
        log_warn("%s has no room for another segment (%s): puts will be refused", journal->disk->name,
                 strerror(journal->allocation_errno));
    if (!refusing && *reported) log_info("%s has room again", journal->disk->name);
    *reported = refusing;
}

/* Whether requests that write must wait for maintenance. They could otherwise use up the room that it
 * counts on, or move a message into a queue that compaction has already passed. */
static bool maintenance_is_exclusive(const struct journal *journal)
{
    if (journal->maintenance == MAINTENANCE_SURVEY) return true;
    if (journal->maintenance_out_of_room) return false;
    if (journal->maintenance == MAINTENANCE_SNAPSHOT) return journal->reclaiming || disk_is_full(journal);
    return journal->reclaiming &&
           (journal->maintenance == MAINTENANCE_COMPACT || journal->maintenance == MAINTENANCE_IDLE);
}

static bool leaves_headroom(const struct journal *journal, int64_t bytes, enum purpose purpose)
{
    return journal->spares >= spares_to_keep(journal, purpose) + !fits_in_active(journal, bytes);
}

bool has_room_outside_headroom(const struct journal *journal, int64_t bytes)
{
    return !maintenance_is_exclusive(journal) && leaves_headroom(journal, bytes, FOR_CHANGE);
}

/* The room that would be left after writing these bytes and then a checkpoint. */
static int64_t room_beyond_checkpoint(const struct journal *journal, int64_t bytes)
{
    return room_after(journal, bytes) - checkpoint_estimate(journal);
}

/* A request that enlarges the index must leave room for one checkpoint, plus 3/4 of a segment for the
 * takes that will drain the queue. A request that drains makes the checkpoint smaller, so it need only
 * leave room for the manifest, which is all that a checkpoint would write after a flush. */
static bool may_borrow(const struct journal *journal, int64_t bytes, enum purpose purpose)
{
    if (purpose == FOR_GROWTH)
        return room_beyond_checkpoint(journal, bytes) >= journal->options.segment_size / 4 * 3;
    int64_t kept = purpose <= FOR_CHANGE ? 2 * manifest_estimate(journal->model) + room_slack(journal) : 0;
    return room_after(journal, bytes) >= kept;
}

/* Decides on a change that would use the headroom. It waits if maintenance can free some room. If not,
 * only draining can, so the change may borrow from the headroom. A quarter of what is left is lent at a
 * time, with a new survey before each loan. */
static enum room reclaim_or_borrow(struct journal *journal, int64_t bytes, enum purpose purpose)
{
    if (journal->maintenance_out_of_room || journal->closing) return ROOM_NONE;
    if (journal->maintenance != MAINTENANCE_IDLE || survey_try_begin(journal, true)) return ROOM_SOON;
    if (!may_borrow(journal, bytes, purpose)) return ROOM_NONE;
    int64_t left = room_beyond_checkpoint(journal, bytes);
    journal->borrow_floor = left - MAX(left, room_slack(journal)) / 4;
    return ROOM_READY;
}

/* On a full disk, optional work is kept small, and stops once the space that is left is needed to drain. */
static bool allows_optional_work(const struct journal *journal, int64_t bytes)
{
    return !journal->model->totals.disk_full ||
           (bytes <= MOST_OPTIONAL_BYTES && journal->spares > spares_to_keep(journal, FOR_CHANGE));
}

static enum room decide(struct journal *journal, int64_t bytes, enum purpose purpose)
{
    bool is_change = purpose != FOR_PUT && purpose != FOR_MAINTENANCE;
    if (purpose == FOR_OPTIONAL && !allows_optional_work(journal, bytes)) return ROOM_NONE;
    if (purpose != FOR_MAINTENANCE && maintenance_is_exclusive(journal))
        return journal->closing ? ROOM_NONE : ROOM_SOON;
    if (leaves_headroom(journal, bytes, purpose)) return ROOM_READY;
    if (is_change && fits_in_active(journal, bytes) &&
        room_beyond_checkpoint(journal, bytes) >= journal->borrow_floor &&
        may_borrow(journal, bytes, purpose))
        return ROOM_READY;
    if (!journal->allocation_failed || (journal->retired.size && !journal->retire_blocked)) {
        journal->waits_for_spare = true;
        return ROOM_SOON;
    }
    room_note_allocation(journal, true); /* It may have failed while there were still spares enough. */
    return is_change ? reclaim_or_borrow(journal, bytes, purpose) : ROOM_NONE;
}

/* Grows a large commit's buffer now, while a put can still be refused. It covers what is granted in advance
 * too. */
static bool grow_commit(struct journal *journal, size_t bytes)
{
    struct buffer *out = &journal->open->bytes;
    if (out->failed || out->size + bytes < LARGE_COMMIT ||
        buffer_reserve(out, bytes + (size_t)room_slack(journal)))
        return true;
    out->failed = false;
    return false;
}

enum room journal_reserve(struct journal *journal, size_t bytes, enum purpose purpose)
{
    if (journal_tail(journal) + bytes <= journal->granted_until) return ROOM_READY;
    journal->segments_need_nothing = false;
    int64_t slack = room_slack(journal);
    enum room room = decide(journal, (int64_t)bytes, purpose);
    if (room == ROOM_READY && !fits_in_active(journal, (int64_t)bytes))
        room = segments_advance(journal, (int64_t)bytes + slack);
    if (room == ROOM_READY && purpose == FOR_PUT && bytes && !grow_commit(journal, bytes))
        room = ROOM_NO_MEMORY;
    /* Prewriting a spare takes hundreds of writes, and no other segment task can start meanwhile. */
    if (room == ROOM_SOON) journal->segment_task.chunk = 0;

    bool plentiful =
        room == ROOM_READY && !journal->reclaiming && journal->spares >= spares_to_keep(journal, FOR_PUT);
    /* Grant only a little in advance, because the headroom that is needed grows as records are written. */
    journal->granted_until =
        plentiful ? journal_tail(journal) + (uint64_t)MIN(slack, room_in_active(journal)) : 0;
    if (plentiful) journal->borrow_floor = INT64_MAX;
    return room;
}

static enum room reserve_for_request(struct journal *journal, size_t bytes, enum purpose purpose)
{
    if (journal->pacing.throttles_puts && purpose == FOR_PUT && !throttle_allows(journal, bytes))
        return ROOM_SOON;
    return journal_reserve(journal, bytes, purpose);
}

enum room journal_begin_transaction(struct journal *journal, size_t bytes, enum purpose purpose)
{
    enum room room = bytes ? reserve_for_request(journal, bytes, purpose) : ROOM_READY;
    journal->in_transaction = room == ROOM_READY;
    journal->transaction_bytes = bytes;
    return room;
}

void journal_end_transaction(struct journal *journal)
{
    journal->in_transaction = false;
}

/* A transaction is one commit, and a commit cannot span segments. The operations' own room was reserved
 * when the transaction began. Their side effects must leave that much, or else the segment is grown. */
static enum room reserve_in_transaction(struct journal *journal, size_t bytes, enum purpose purpose)
{
    if (purpose != FOR_SIDE_EFFECT && purpose != FOR_OPTIONAL) return ROOM_READY;
    if (purpose == FOR_OPTIONAL && (journal->reclaiming || !allows_optional_work(journal, (int64_t)bytes)))
        return ROOM_NONE;
    int64_t end = offset_of(journal_tail(journal)) + (int64_t)(journal->transaction_bytes + bytes);
    if (end + room_slack(journal) / 2 <= journal->active->size) return ROOM_READY;
    journal->segment_task.chunk = 0;
    return segments_grow_active(journal, end + MAX(end / 8, 2 * room_slack(journal)));
}

static enum room on_reserve(struct storage *storage, size_t bytes, enum purpose purpose)
{
    struct journal *journal = journal_of(storage);
    return journal->in_transaction ? reserve_in_transaction(journal, bytes, purpose)
                                   : reserve_for_request(journal, bytes, purpose);
}

void room_attach(struct storage *storage)
{
    storage->reserve = on_reserve;
}

bool try_reserve_for_maintenance(struct journal *journal, size_t bytes)
{
    enum room room = journal_reserve(journal, bytes, FOR_MAINTENANCE);
    journal->maintenance_waits = room != ROOM_READY;
    journal->maintenance_out_of_room = room == ROOM_NONE;
    return room == ROOM_READY;
}
