/* search.c: one round of a search, which gives the candidates among the next few pages of a queue.
 *
 * A search may go through the whole of a long backlog, so it must leave memory as it found it. Its payloads
 * are used where they were read to and never enter the cache, and a page that it has opened or read goes back
 * to the form that it had. */
#include "queue/groups.h"
#include "queue/moved.h"
#include "queue/operations.h"
#include "queue/search_terms.h"

enum {
    PAGES_PER_ROUND = 16,
    MOST_PAGES_PASSED = 4096, /* That can hold no candidate. */
    BYTES_PER_ROUND = 256 << 10,
};

/* The search's terms, as the index can test them. */
struct filter {
    unsigned states;
    int64_t from, first_id;
    uint64_t group, tenant, source;
    size_t least_size;
    bool needs_envelope;
};

/* The pages of one round. */
struct window {
    struct page *pages[PAGES_PER_ROUND];
    size_t count;
    int64_t last_id; /* That it covers; 0 if it reaches the end of the queue. */
};

static struct filter filter_of(const struct model *model, const struct op *op)
{
    const struct search_terms *terms = op->browse.terms;
    struct walk walk = browse_walk(op, NULL);
    return (struct filter){.states = walk.states,
                           .from = walk.from,
                           .first_id = terms->first_id,
                           .group = terms->group.size ? group_key(model, terms->group, false) : 0,
                           .tenant = terms->group.size ? group_key(model, terms->group, true) : 0,
                           .source = terms->source.size ? queue_key(model, terms->source) : 0,
                           .least_size = terms->contains.size,
                           .needs_envelope = terms->attributes.size > 0};
}

static bool is_candidate(const struct filter *filter, const struct entry *entry)
{
    return STATE_BIT(entry->state) & filter->states && entry->id >= filter->from &&
           (!filter->first_id || entry_first_id(entry) == filter->first_id) &&
           (!filter->group || entry->group == filter->group || entry->group == filter->tenant) &&
           (!filter->source || entry->source == filter->source) && entry->size >= filter->least_size &&
           (!filter->needs_envelope || entry->envelope_size) && !payload_is_damaged(entry);
}

static bool may_have_first_id(const struct page *page, int64_t id)
{
    /* A move gives a later id, so this holds even for a page whose note says nothing. */
    if (page->first_id > 0 && page->last_id < id) return false;
    return (id >= page->first_id && id <= page->last_id) || page_may_have_origin(page, id);
}

/* At most how many candidates the page has. */
static int64_t most_candidates(const struct filter *filter, const struct page *page)
{
    bool may_have_any = (!filter->source || page_may_have_source(page, filter->source)) &&
                        (!filter->first_id || may_have_first_id(page, filter->first_id));
    return may_have_any ? count_in(&page->counts, filter->states) : 0;
}

static struct window window_of(const struct queue *queue, const struct filter *filter)
{
    struct window window = {0};
    size_t at = index_page_at(queue, filter->from), bytes = 0;
    size_t end = MIN(at + MOST_PAGES_PASSED, queue->pages.size);
    for (; at < end && window.count < PAGES_PER_ROUND && bytes < BYTES_PER_ROUND; at++) {
        struct page *page = queue_page(queue, at);
        int64_t count = most_candidates(filter, page);
        if (count) window.pages[window.count++] = page;
        /* Where most entries are candidates, pages past the round's bytes would be read for nothing. */
        if (count && !filter->group && !filter->source && !filter->first_id && page->first_id >= filter->from)
            bytes += (size_t)page->counts.bytes + (size_t)count * sizeof(struct message);
    }
    if (at < queue->pages.size) window.last_id = queue_page(queue, at - 1)->last_id;
    return window;
}

/* Notes which pages were closed or cold, by their places in the window. If that shifts between tries, the
 * wrong page is closed again, which affects only speed. */
static void note_forms(struct execution *exec, const struct window *window)
{
    for (size_t i = 0; i < window->count; i++) {
        if (!page_is_open(window->pages[i])) exec->page_forms.closed |= (uint16_t)(1U << i);
        if (page_is_cold(window->pages[i])) exec->page_forms.cold |= (uint16_t)(1U << i);
    }
}

static void restore_forms(const struct execution *exec, const struct window *window)
{
    for (size_t i = 0; i < window->count; i++) {
        if (exec->page_forms.closed & 1U << i && page_is_open(window->pages[i])) page_close(window->pages[i]);
        if (exec->page_forms.cold & 1U << i) page_evict_if_stored(window->pages[i]);
    }
}

/* If the page must be read, so is the rest of the window, and nothing beyond it. */
static bool open_page_of(const struct window *window, size_t index, struct step *step)
{
    if (index_open_page(window->pages[index], 0, step)) return true;
    if (step->obstacle != OBSTACLE_READ || step->queue->reading) return false;
    while (++index < window->count)
        if (page_is_cold(window->pages[index])) step_want(step, page_item(window->pages[index]));
    return false;
}

/* Sets op->position, which starts as 0. */
static void select_candidates(struct op *op, const struct filter *filter, const struct window *window,
                              struct selection *selection, struct step *step)
{
    uint32_t most = op->count && !search_looks_in_payloads(op->browse.terms) ? op->count : OP_COUNT_MAX;
    int64_t last_id = 0;
    for (size_t i = 0; i < window->count && open_page_of(window, i, step); i++) {
        struct page *page = window->pages[i];
        for (size_t at = page_search(page, filter->from); at < page->end; at++) {
            struct entry *entry = &page->entries[at];
            if (!is_candidate(filter, entry)) continue;
            if (selection->count == most || !selection_has_space(selection, entry, BYTES_PER_ROUND)) {
                op->position = last_id;
                return;
            }
            if (!selection_add(selection, (struct entry_ref){page, entry}, 1, step)) return;
            if (filter->first_id) return; /* No other message has it. */
            last_id = entry->id;
        }
    }
    op->position = window->last_id;
}

bool prepare_search(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct queue *queue = plan->queue = queue_for(plan->model, op, op->queue, false);
    op->position = 0;
    if (!queue || !step_limit_reply(step, BYTES_PER_ROUND)) return false;
    /* Rounds that find all in memory would otherwise follow one another and put off others' commits. */
    if (!exec->has_paused && !exec->chained) {
        exec->has_paused = true;
        step_pause(step, queue);
        return false;
    }
    struct filter filter = filter_of(plan->model, op);
    struct window window = window_of(queue, &filter);
    struct selection *selection = &plan->selection;
    selection_begin(selection, queue);
    note_forms(exec, &window);
    select_candidates(op, &filter, &window, selection, step);
    if (!step_is_stopped(step) && step_limit_reply(step, selection->bytes) && selection->count &&
        selection_load_uncached(selection, step) && selection_allocate(selection, exec))
        selection_copy(selection, exec);
    if (!step_waits_for_read(step)) restore_forms(exec, &window);
    return false;
}
