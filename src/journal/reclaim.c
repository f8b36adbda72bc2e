/* reclaim.c: maintenance on a full disk, where a checkpoint that frees nothing could use up the last room.
 *
 * A *survey* is a dry run of a checkpoint: it works out in memory each segment's live bytes, and how much
 * the checkpoint would write. A *round* is one compaction and one checkpoint. Requests that write must
 * wait during both, so that the survey's figures stay true. A round begins only if the survey finds
 * segments that can be emptied within the room that is left, and that free more than the round writes. So
 * every round ends with more room, beyond what the next checkpoint needs, than it began with. A round
 * that empties nothing may also run, outside the headroom, if it saves twice its cost after a crash. */
#include <stdlib.h>

#include "journal/internal.h"

enum { USAGE_BYTES = 7 /* What a page's record takes for each segment that it points into. */ };

/* Pages grow a little when their messages move, and every copied payload gets a record header. */
static int64_t with_overhead(int64_t bytes)
{
    return bytes + bytes / 8;
}

static void survey_page(struct journal *journal, struct page *page)
{
    if (page->usage_count == 0) return;
    if (!page_is_stored(page) && page->entries) maintenance_charge(journal, entries_cost(page));
    if (!page_is_stored(page) && !page_pack(page)) return;
    if (!page->stored.size) journal->survey.page_bytes += 2 * (int64_t)page->packed.size;
    journal->survey.checkpoint_bytes += 2 * (int64_t)USAGE_BYTES * page->usage_count;
    live_bytes_add_page(journal, page);
}

/* The bytes of the round's checkpoint that count against what the round frees. Normally that is all of
 * them. But when there will soon be no room for the changed pages, storing them counts as free, since the
 * next checkpoint then need not. */
static int64_t charged_checkpoint_bytes(const struct journal *journal, bool urgent)
{
    const struct survey *survey = &journal->survey;
    bool last_chance =
        urgent && room_after(journal, 0) - survey->checkpoint_bytes < journal->options.segment_size / 2;
    return survey->checkpoint_bytes - (last_chance ? survey->page_bytes : 0);
}

/* Marks as victims the set of segments that gains the most room, and returns false if no set gains enough.
 * Unless the need is urgent, a segment that is over half live is not worth copying. */
static bool choose_victims(struct journal *journal, bool urgent)
{
    int64_t room = room_after(journal, 0) - journal->survey.checkpoint_bytes;
    int64_t checkpoint_bytes = charged_checkpoint_bytes(journal, urgent), gain = -checkpoint_bytes,
            copied = 0, index_bytes = 0;
    int64_t best_gain =
        room_slack(journal) + (urgent ? 0 : MIN(checkpoint_bytes, journal->options.segment_size / 2));
    size_t count = 0, taken = 0, best = 0;
    struct segment **segments = segments_by_live_bytes(journal, journal->active->number + 1, &count);
    for (size_t at = 0; at < count && copied <= compaction_pass_limit(journal); at++) {
        struct segment *segment = segments[at];
        /* A page that points into several victims is still rewritten only once. */
        int64_t more_index = MIN(segment->index_bytes, journal->live_index_bytes - index_bytes);
        int64_t unused = segment == journal->active ? room_in_active(journal) : 0;
        int64_t freed = segment->size - room_slack(journal);
        int64_t cost = with_overhead(segment->live + more_index) + unused;
        if (segment->damaged || cost > room || segment->live > (freed - unused) / (urgent ? 1 : 2)) continue;
        room -= cost;
        gain += freed - cost;
        copied += segment->live;
        index_bytes += more_index;
        segments[taken++] = segment;
        if (gain <= best_gain) continue;
        best_gain = gain;
        best = taken;
    }
    for (size_t at = 0; at < best; at++) segments[at]->victim = true;
    free(segments);
    return best > 0;
}

/* A restart finds an evicted page only through a checkpoint. Without one, every crash would store those pages
 * again, and a few would use up the headroom. */
static bool should_list_evicted_pages(const struct journal *journal)
{
    int64_t bytes = journal->survey.checkpoint_bytes;
    return journal->bytes_evicted >= 2 * bytes && has_room_outside_headroom(journal, bytes);
}

/* The room that is left, less the manifest's size. The manifest counts because dedupe keys and idle queues
 * expire with no record, and that too makes a round cheaper. */
static int64_t net_room(const struct journal *journal)
{
    return room_after(journal, 0) - manifest_estimate(journal->model);
}

bool survey_try_begin(struct journal *journal, bool urgent)
{
    struct survey *survey = &journal->survey;
    if (survey->records == journal->marks.records && survey->net_room >= net_room(journal) &&
        survey->urgent >= urgent)
        return false;
    *survey = (struct survey){.urgent = urgent};
    live_bytes_reset(journal);
    journal->granted_until = 0;
    maintenance_begin(journal, MAINTENANCE_SURVEY);
    return true;
}

void survey_step(struct journal *journal)
{
    struct survey *survey = &journal->survey;
    for (struct page *page; (page = cursor_take_page(journal, live_bytes_add_keys));)
        survey_page(journal, page);
    if (!cursor_is_at_end(journal)) return;
    survey->checkpoint_bytes +=
        2 * manifest_estimate(journal->model) + survey->page_bytes + room_slack(journal) / 2;
    survey->records = journal->marks.records;
    survey->net_room = net_room(journal);
    checkpoint_correct_estimate(journal, survey->page_bytes / 2);
    journal->maintenance = MAINTENANCE_IDLE;
    if (!choose_victims(journal, survey->urgent) && !should_list_evicted_pages(journal)) return;
    journal->reclaiming = true;
    journal->borrow_floor = INT64_MAX;
    compaction_begin(journal);
}
