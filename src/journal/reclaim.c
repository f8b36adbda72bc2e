/* reclaim.c: maintenance on a tight disk, where a checkpoint that frees nothing could use up the last room.
 *
 * A survey finds in memory what a checkpoint would find, and what it would write. Only if some segments can
 * then be emptied within the room that is left, and give back more than that takes, does a round begin: one
 * compaction and one checkpoint, during which requests wait. So every round ends with more room, beyond what
 * the next checkpoint needs, than it began with. */
#include <stdlib.h>

#include "journal/internal.h"

enum { USAGE_BYTES = 7 /* In a page's record, for each segment that it points into. */ };

/* Pages grow a little when their messages move, and every blob has a head. */
static int64_t with_overhead(int64_t bytes)
{
    return bytes + bytes / 8;
}

static bool survey_page(struct journal *journal, struct page *page, int64_t *unstored)
{
    if (!page_survey(page, journal->scratch)) return false;
    if (page->usage_count == 0) return true;
    if (!page_is_stored(page) && !page_pack(page)) return false;
    if (!page->stored.size) *unstored += (int64_t)page->packed.size;
    journal->survey.checkpoint_bytes += 2 * (int64_t)USAGE_BYTES * page->usage_count;
    count_page_as_live(journal, page);
    return true;
}

static bool survey(struct journal *journal)
{
    struct model *model = journal->model;
    int64_t unstored = 0;
    forget_what_is_live(journal);
    journal->survey.checkpoint_bytes = 0;
    for (size_t slot = 0; slot < model->slots.size; slot++) {
        const struct queue *queue = model_slot(model, slot);
        for (size_t at = 0; queue && at < queue->pages.size; at++)
            if (!survey_page(journal, queue_page(queue, at), &unstored)) return false;
    }
    journal->survey.checkpoint_bytes += 2 * (listing_estimate(model) + unstored) + room_slack(journal) / 2;
    journal->survey.page_bytes = 2 * unstored;
    checkpoint_correct_estimate(journal, unstored);
    return true;
}

/* What the round's checkpoint counts against it. Pages that it stores need not be stored by the next, but may
 * well change again, so that counts only when there is about to be no room for them. */
static int64_t checkpoint_price(const struct journal *journal, bool urgent)
{
    const struct survey *survey = &journal->survey;
    bool last_chance =
        urgent && room_after(journal, 0) - survey->checkpoint_bytes < journal->options.segment_size / 2;
    return survey->checkpoint_bytes - (last_chance ? survey->page_bytes : 0);
}

/* Marks the victims of the round that wins most, if any wins enough. Unless it is urgent, a segment is not
 * worth copying while it is mostly live. */
static bool choose_victims(struct journal *journal, bool urgent)
{
    int64_t room = room_after(journal, 0) - journal->survey.checkpoint_bytes;
    int64_t price = checkpoint_price(journal, urgent), won = -price, copied = 0, index_bytes = 0;
    int64_t to_beat = room_slack(journal) + (urgent ? 0 : MIN(price, journal->options.segment_size / 2));
    size_t count = 0, taken = 0, best = 0;
    struct segment **segments = segments_by_live_bytes(journal, journal->active->number + 1, &count);
    for (size_t at = 0; at < count && copied <= compaction_allowance(journal); at++) {
        struct segment *segment = segments[at];
        /* A page that points into several victims is still rewritten only once. */
        int64_t more_index = MIN(segment->index_bytes, journal->live_index_bytes - index_bytes);
        int64_t unused = segment == journal->active ? room_in_active(journal) : 0;
        int64_t freed = segment->size - room_slack(journal);
        int64_t cost = with_overhead(segment->live + more_index) + unused;
        if (segment->damaged || cost > room || segment->live > (freed - unused) / (urgent ? 1 : 2)) continue;
        room -= cost;
        won += freed - cost;
        copied += segment->live;
        index_bytes += more_index;
        segments[taken++] = segment;
        if (won <= to_beat) continue;
        to_beat = won;
        best = taken;
    }
    for (size_t at = 0; at < best; at++) segments[at]->victim = true;
    free(segments);
    return best > 0;
}

/* Keys and idle queues expire without a record, and that too makes a round cheaper. */
static int64_t prospects(const struct journal *journal)
{
    return room_after(journal, 0) - listing_estimate(journal->model);
}

bool reclaim_begin(struct journal *journal, bool urgent)
{
    struct survey *last = &journal->survey;
    if (last->records == journal->marks.records && last->prospects >= prospects(journal) &&
        last->urgent >= urgent)
        return false;
    *last =
        (struct survey){.records = journal->marks.records, .prospects = prospects(journal), .urgent = urgent};
    if (!survey(journal) || !choose_victims(journal, urgent)) return false;
    journal->reclaiming = true;
    journal->free_until = 0;
    journal->lent_down_to = INT64_MAX;
    compaction_begin(journal);
    return true;
}
