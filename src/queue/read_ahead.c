/* read_ahead.c: deciding what to read back before it is needed. Nothing here affects any result.
 *
 * As with a kernel's read-ahead, a queue's window doubles while what was read gets used. When some is pushed
 * out of memory first, the window shrinks to what the queue got through meanwhile. So one draining queue
 * reads in long runs, and each of ten thousand reads what it gives in one visit.
 * Where the order of delivery is scattered, it reads what each page will give next instead: see excerpt.h. */
#include "queue/excerpt.h"
#include "queue/rules.h"

enum {
    MOST_PAGES_FOR_A_SCAN = 1024,
    MOST_PAGES_PASSED = 64, /* In one guess, of those that hold nothing wanted or must be unpacked. */
    NARROWEST_EARLY_WINDOW = 32,
    WIDEST_WINDOW = 4 * PAGE_ENTRIES,
};

/* Each read holds its bytes until it ends, so guesses stop while the readers are behind. */
static bool may_guess(const struct model *model)
{
    return model->bytes_being_read < model->cache.size / 2;
}

static void want_pages(struct queue *queue, size_t at, unsigned states, size_t most, struct step *step)
{
    for (size_t end = MIN(at + most, queue->pages.size); at < end; at++) {
        const struct page *page = queue_page(queue, at);
        if (page_is_cold(page) && (page->overdue || count_in(&page->counts, states)))
            step_want(step, page_item(page));
    }
}

void read_pages(struct page *page, unsigned states, struct step *step)
{
    struct queue *queue = page->queue;
    if (!step_wait_for_read(step, queue)) return;
    step_want(step, page_item(page));
    /* A step that has been through many pages is a scan, and will go on through as many again. */
    size_t most = MIN(step->pages, MOST_PAGES_FOR_A_SCAN) + queue->ahead.window / PAGE_ENTRIES;
    if (states) want_pages(queue, index_page_at(queue, page->last_id) + 1, states, most, step);
}

static void want_pages_before(const struct page *page, unsigned states, size_t most, struct step *step)
{
    size_t at = index_page_at(page->queue, page->last_id), count = MIN(most, at);
    want_pages(page->queue, at - count, states, count, step);
}

void read_pages_behind(struct page *page, unsigned states, struct step *step)
{
    if (step_wait_for_read(step, page->queue))
        want_pages_before(page, states, MIN(step->pages - 1, MOST_PAGES_FOR_A_SCAN), step);
}

/* The payloads that are read although nobody has asked for them yet. */
struct guess {
    unsigned states;
    const int64_t *priority; /* Only entries that have this one, unless it is NULL. */
    int64_t left;            /* Entries. */
    size_t bytes;
    int64_t next; /* The id to go on from. */
};

/* These two return false once the guess is complete. */
static bool guess_entry(const struct entry *entry, struct guess *guess, struct step *step)
{
    const struct cache *cache = &step->model->cache;
    if (!(STATE_BIT(entry->state) & guess->states) ||
        (guess->priority && entry->priority != *guess->priority))
        return true;
    if (guess->left == 0 || guess->bytes > cache->size / 16) return false;
    guess->left--;
    guess->next = entry->id + 1;
    if (payload_in_memory(step->model, entry) || !cache_admits(cache, entry_payload_size(entry))) return true;
    step_want(step, payload_item(entry));
    guess->bytes += entry_payload_size(entry);
    return true;
}

static bool guess_in_page(struct page *page, struct guess *guess, struct step *step)
{
    for (size_t i = page_search(page, guess->next); i < page->end; i++)
        if (!guess_entry(&page->entries[i], guess, step)) return false;
    return true;
}

/* From the tail, a guess goes no further than the start of the last entry's page, and the page before that.
 */
static void guess_behind(struct entry_ref last, struct guess *guess, struct step *step)
{
    for (const struct entry *entry = last.entry; entry > last.page->entries + last.page->start;)
        if (!guess_entry(--entry, guess, step)) return;
    want_pages_before(last.page, guess->states, 1, step);
}

/* The storage fetches neighbours in one call only if they are named in the order of the disk. */
static void reverse_wanted(struct model *model)
{
    struct read_item *items = (struct read_item *)(void *)model->read_items.data;
    size_t count = model->read_items.size / sizeof *items;
    for (size_t i = 0; i < count / 2; i++) {
        struct read_item swapped = items[i];
        items[i] = items[count - 1 - i];
        items[count - 1 - i] = swapped;
    }
}

/* Returns whether the queue goes on past the guess. */
static bool guess_in_queue(struct queue *queue, struct guess *guess, struct step *step)
{
    size_t at = index_page_at(queue, guess->next);
    for (size_t passed = 0; at < queue->pages.size && passed < MOST_PAGES_PASSED; at++) {
        struct page *page = queue_page(queue, at);
        bool is_wanted = count_in(&page->counts, guess->states) &&
                         (!guess->priority || page->top_priority >= *guess->priority);
        passed += !is_wanted || !page->entries;
        if (!is_wanted) continue;
        if (page_is_cold(page) || page->excerpt || !page_open(page) || !guess_in_page(page, guess, step))
            break;
    }
    want_pages(queue, at, guess->states, 2 * queue->ahead.window / PAGE_ENTRIES + 1, step);
    return at < queue->pages.size;
}

static void widen(struct queue *queue)
{
    queue->ahead.window = MIN(queue->ahead.window * 2 + 1, WIDEST_WINDOW);
}

/* `count` is what the request in hand reads in any case. */
static void narrow(struct queue *queue, int64_t count)
{
    int64_t delivered = queue->counters.takes + queue->counters.leases + queue->counters.moved_out;
    int64_t used = delivered - queue->ahead.delivered_at_loss;
    queue->ahead.window = (uint32_t)MAX(MIN(used - count, queue->ahead.window), 0);
    queue->ahead.delivered_at_loss = delivered;
}

/* Those that are cached now are read too, as they may be overwritten meanwhile. So the step is sure to find
 * them all when the read ends. Returns the last entry. */
static const struct entry *want_selection(const struct selection *selection, bool is_uncached,
                                          struct step *step)
{
    const struct run *run = selection_runs(selection), *end = run + selection_run_count(selection);
    for (; run < end; run++) {
        for (const struct entry *entry = run->first.entry; entry < run->first.entry + run->count; entry++) {
            struct read_item item = payload_item(entry);
            item.is_uncached = is_uncached;
            if (entry->location && item.extent.size) step_want(step, item);
        }
    }
    return &end[-1].first.entry[end[-1].count - 1];
}

/* Wants the payloads of the entries that an excerpt would keep. Every page of the queue may want as many, and
 * all must fit in the cache together. False if the page is not scattered. */
static bool guess_in_scattered_page(struct entry_ref missing, struct step *step)
{
    struct page *page = missing.page;
    struct picks picks;
    /* A page that goes cold between visits would lose them. */
    if (!page->deliveries || !excerpt_pick(page, &picks)) return false;
    size_t share = may_guess(step->model) ? step->model->cache.size / 2 / page->queue->pages.size : 0;
    for (size_t i = 0, bytes = 0; i < picks.count; i++) {
        const struct entry *entry = picks.entries[i];
        /* Groups that lie before the missing entry have just had their turn. */
        bool is_next = entry->state == ENTRY_HELD ? entry > missing.entry : entry_can_be_chosen(entry);
        if (!is_next || entry == missing.entry || payload_in_memory(step->model, entry)) continue;
        if ((bytes += entry_payload_size(entry)) > share) break;
        step_want(step, payload_item(entry));
    }
    return true;
}

void read_payloads(const struct selection *selection, struct entry_ref missing, unsigned states,
                   int64_t ahead, struct step *step)
{
    struct queue *queue = selection->queue;
    if (!step_wait_for_read(step, queue)) return;
    const struct entry *last = want_selection(selection, false, step);
    struct guess guess = {.states = states, .left = ahead, .next = last->id + 1};
    bool delivering = states == STATE_BIT(ENTRY_READY);
    if (delivering && !selection->backward && guess_in_scattered_page(missing, step)) {
        queue->ahead.mark = 0;
        return;
    }
    int64_t first_missing_id = missing.entry->id;
    bool lost = !selection->backward && queue->ahead.next && first_missing_id < queue->ahead.next;
    if (delivering) {
        queue->ahead.priority = last->priority;
        guess.priority = &queue->ahead.priority;
        if (lost)
            narrow(queue, selection->count);
        else
            widen(queue);
        guess.left = may_guess(queue->model) ? queue->ahead.window : 0;
    }
    /* A large selection leaves no space in the cache for a guess. */
    if (!cache_admits(&queue->model->cache, selection->bytes)) guess.left = 0;
    if (selection->backward) {
        guess_behind(selection_runs(selection)[selection_run_count(selection) - 1].first, &guess, step);
        reverse_wanted(queue->model);
        return;
    }
    bool more = guess_in_queue(queue, &guess, step);
    if (!delivering) return;
    queue->ahead.mark = more && !lost && queue->ahead.window >= NARROWEST_EARLY_WINDOW ? first_missing_id : 0;
    queue->ahead.next = guess.next;
}

void read_payloads_uncached(const struct selection *selection, struct step *step)
{
    if (step_wait_for_read(step, selection->queue)) want_selection(selection, true, step);
}

void keep_reading_ahead(struct queue *queue)
{
    struct step step = {.model = queue->model};
    if (!may_guess(queue->model) || !step_wait_for_read(&step, queue)) return;
    widen(queue);
    struct guess guess = {.states = STATE_BIT(ENTRY_READY),
                          .priority = &queue->ahead.priority,
                          .left = queue->ahead.window,
                          .next = queue->ahead.next};
    if (!guess_in_queue(queue, &guess, &step))
        queue->ahead.mark = 0;
    else if (guess.next != queue->ahead.next)
        queue->ahead.mark = queue->ahead.next;
    queue->ahead.next = guess.next;
    if (queue->model->read_items.size) step_start_waiting(&step);
}
