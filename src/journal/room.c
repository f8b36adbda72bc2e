/* room.c: who may use the space that is left.
 *
 * The log is only ever written into segments allocated beforehand, so a write cannot find the disk full. But
 * freeing a segment takes a checkpoint, and so takes room. Hence the rule that lets a full disk drain:
 *
 *   Once the disk is tight, maintenance writes only what it has worked out to free more room than it takes
 *   (reclaim.c), and requests leave it the room for that.
 *
 * Puts stop a segment or more ahead of other changes. When those come to the reserve in turn, they wait for
 * maintenance, and borrow from the reserve only if maintenance has nothing to win. */
#include "base/log.h"
#include "journal/internal.h"

enum { LEAST_SLACK = 8 << 10, MOST_OPTIONAL_BYTES = 24 << 10 /* About a page of leases. */ };

int64_t room_slack(const struct journal *journal)
{
    return MAX(journal->options.segment_size / 64, LEAST_SLACK);
}

size_t spares_to_keep(const struct journal *journal, enum purpose purpose)
{
    if (purpose == FOR_MAINTENANCE) return 0;
    /* Whole spares, as the active segment can be freed only by moving on to another. They hold a checkpoint
     * twice, as a crash can waste one. Puts also leave room for changes, and for the checkpoint that stays
     * until the next is whole. */
    int64_t bytes = checkpoint_forecast(journal), size = journal->options.segment_size;
    return (size_t)(1 + 2 * bytes / size + (purpose == FOR_PUT ? 1 + bytes / size : 0));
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

bool room_is_tight(const struct journal *journal)
{
    /* `full` is forgotten for the length of each new try. */
    return (journal->full || journal->model->totals.disk_full) &&
           journal->spares <= spares_to_keep(journal, FOR_PUT);
}

void room_set_full(struct journal *journal, bool full)
{
    journal->full = full;
    bool refusing = full && room_is_tight(journal), *reported = &journal->model->totals.disk_full;
    if (refusing && !*reported)
        log_warn("%s has no room for another segment (%s): puts will be refused", journal->disk->name,
                 strerror(journal->full_because));
    if (!refusing && *reported) log_info("%s has room again", journal->disk->name);
    *reported = refusing;
}

/* A request could then use up room that maintenance counts on, or move a message out of a compaction's way.
 */
static bool maintenance_must_be_alone(const struct journal *journal)
{
    if (journal->maintenance_starved) return false;
    if (journal->maintenance == MAINTENANCE_SNAPSHOT) return journal->reclaiming || room_is_tight(journal);
    return journal->reclaiming &&
           (journal->maintenance == MAINTENANCE_COMPACT || journal->maintenance == MAINTENANCE_IDLE);
}

static bool leaves_reserve(const struct journal *journal, int64_t bytes, enum purpose purpose)
{
    return journal->spares >= spares_to_keep(journal, purpose) + !fits_in_active(journal, bytes);
}

bool room_is_free(const struct journal *journal, int64_t bytes)
{
    return !maintenance_must_be_alone(journal) && leaves_reserve(journal, bytes, FOR_CHANGE);
}

/* The room that would be left beyond a checkpoint. */
static int64_t margin(const struct journal *journal, int64_t bytes)
{
    return room_after(journal, bytes) - checkpoint_estimate(journal);
}

/* Growth leaves the room of a checkpoint, and room to drain. Draining makes that checkpoint smaller, and so
 * need only leave the room of the one that would follow a flush. */
static bool may_borrow(const struct journal *journal, int64_t bytes, enum purpose purpose)
{
    if (purpose == FOR_GROWTH) return margin(journal, bytes) >= journal->options.segment_size / 4 * 3;
    int64_t kept = purpose <= FOR_CHANGE ? 2 * listing_estimate(journal->model) + room_slack(journal) : 0;
    return room_after(journal, bytes) >= kept;
}

/* For a change that has come to the reserve. If maintenance can win nothing back, then only draining can, so
 * that may go on into the reserve: a step at a time, with a new survey after each. */
static enum room ask_for_reserve(struct journal *journal, int64_t bytes, enum purpose purpose)
{
    if (journal->maintenance_starved || journal->closing) return ROOM_NONE;
    if (journal->maintenance != MAINTENANCE_IDLE || reclaim_begin(journal, true)) return ROOM_SOON;
    if (!may_borrow(journal, bytes, purpose)) return ROOM_NONE;
    int64_t left = margin(journal, bytes);
    journal->lent_down_to = left - MAX(left, room_slack(journal)) / 4;
    return ROOM_READY;
}

/* On a full disk, optional work is kept small, and stops once the space that is left is needed to drain. */
static bool allows_optional_work(const struct journal *journal, int64_t bytes)
{
    return !journal->model->totals.disk_full || (bytes <= MOST_OPTIONAL_BYTES && !journal->reclaiming &&
                                                 journal->spares > spares_to_keep(journal, FOR_CHANGE));
}

static enum room grant(struct journal *journal, int64_t bytes, enum purpose purpose)
{
    bool is_change = purpose != FOR_PUT && purpose != FOR_MAINTENANCE;
    if (purpose == FOR_OPTIONAL && !allows_optional_work(journal, bytes)) return ROOM_NONE;
    if (purpose != FOR_MAINTENANCE && maintenance_must_be_alone(journal))
        return journal->closing ? ROOM_NONE : ROOM_SOON;
    if (leaves_reserve(journal, bytes, purpose)) return ROOM_READY;
    if (is_change && fits_in_active(journal, bytes) && margin(journal, bytes) >= journal->lent_down_to &&
        may_borrow(journal, bytes, purpose))
        return ROOM_READY;
    if (!journal->full || (journal->retired.size && !journal->held_up)) {
        journal->wants_spare = true;
        return ROOM_SOON;
    }
    return is_change ? ask_for_reserve(journal, bytes, purpose) : ROOM_NONE;
}

enum room journal_reserve(struct journal *journal, size_t bytes, enum purpose purpose)
{
    if (journal_tail(journal) + bytes <= journal->free_until) return ROOM_READY;
    int64_t slack = room_slack(journal);
    enum room room = grant(journal, (int64_t)bytes, purpose);
    if (room == ROOM_READY && !fits_in_active(journal, (int64_t)bytes))
        room = segments_advance(journal, (int64_t)bytes + slack);
    /* Writing a spare through takes hundreds of syncs, and no other chore starts meanwhile. */
    if (room == ROOM_SOON) journal->segment_task.hurry = true;

    bool ample =
        room == ROOM_READY && !journal->reclaiming && journal->spares >= spares_to_keep(journal, FOR_PUT);
    /* Not the whole segment at once, as the reserve grows with what is written. */
    journal->free_until = ample ? journal_tail(journal) + (uint64_t)MIN(slack, room_in_active(journal)) : 0;
    if (ample) journal->lent_down_to = INT64_MAX;
    return room;
}

enum room journal_begin_transaction(struct journal *journal, size_t bytes, enum purpose purpose)
{
    enum room room = bytes ? journal_reserve(journal, bytes, purpose) : ROOM_READY;
    journal->in_transaction = room == ROOM_READY;
    journal->promised = bytes;
    return room;
}

void journal_end_transaction(struct journal *journal)
{
    journal->in_transaction = false;
}

/* A commit cannot span segments. The operations' own room was reserved as the transaction began; their side
 * effects must leave that much, or make the segment longer. */
static enum room reserve_in_transaction(struct journal *journal, size_t bytes, enum purpose purpose)
{
    if (purpose != FOR_SIDE_EFFECT && purpose != FOR_OPTIONAL) return ROOM_READY;
    if (purpose == FOR_OPTIONAL && !allows_optional_work(journal, (int64_t)bytes)) return ROOM_NONE;
    int64_t end = offset_of(journal_tail(journal)) + (int64_t)(journal->promised + bytes);
    if (end + room_slack(journal) / 2 <= journal->active->size) return ROOM_READY;
    journal->segment_task.hurry = true;
    return segments_extend_active(journal, end + MAX(end / 8, 2 * room_slack(journal)));
}

static enum room on_reserve(struct storage *storage, size_t bytes, enum purpose purpose)
{
    struct journal *journal = journal_of(storage);
    return journal->in_transaction ? reserve_in_transaction(journal, bytes, purpose)
                                   : journal_reserve(journal, bytes, purpose);
}

void room_attach(struct storage *storage)
{
    storage->reserve = on_reserve;
}

bool maintenance_room(struct journal *journal, size_t bytes)
{
    enum room room = journal_reserve(journal, bytes, FOR_MAINTENANCE);
    journal->maintenance_waits = room != ROOM_READY;
    journal->maintenance_starved = room == ROOM_NONE;
    return room == ROOM_READY;
}
