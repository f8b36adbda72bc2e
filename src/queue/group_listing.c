/* group_listing.c: a page of a queue's groups, the deepest first.
 *
 * Nothing counts a group's messages as they come and go, so that a group with one message costs nothing. A
 * listing therefore scans the index and tallies the groups by key, picks the page's groups with a heap, and
 * scans again until it has read each one's name from a message's envelope. Every phase pauses for other
 * requests, so the counts are not of one instant. */
#include "queue/envelope.h"
#include "queue/groups.h"
#include "queue/operations.h"

enum { GROUPS_COUNTED_MAX = 200000, WORK_PER_SIFT = 8, WORK_PER_NAME = 8, SLOTS_PER_WORK = 16 };

struct group_tally {
    uint64_t key;
    int64_t ready, delayed, leased, tenant_messages;
    union {
        int64_t ready_since;       /* While counting. */
        struct group_stats *shown; /* Once it has been picked or passed over: its row in the page, or NULL. */
    };
};

/* It lives in the request's arena. */
struct group_listing {
    enum { COUNTING, PICKING, SORTING, NAMING } phase;
    size_t bytes;

    struct group_tally *tallies;
    uint32_t count, capacity;
    uint32_t *slots, slot_mask; /* A hash table: 1 + the index of a tally, or 0. */

    struct pick {
        struct group_tally *tally;
        int64_t ready_since;
    } * heap; /* The page's groups so far, with the one that comes last on top. */
    uint32_t considered, heap_size, page_size, unnamed;
    struct group_stats *page;
    bool has_more;
    struct group_tally last;
};

static uint32_t *slot_for(const struct group_listing *listing, uint64_t key)
{
    uint32_t at = (uint32_t)(key >> 1) & listing->slot_mask;
    while (listing->slots[at] && listing->tallies[listing->slots[at] - 1].key != key)
        at = (at + 1) & listing->slot_mask;
    return &listing->slots[at];
}

/* NULL if it has none, and either may not or cannot be given one. */
static struct group_tally *tally_for(struct group_listing *listing, uint64_t entry_group, bool may_add)
{
    uint64_t key = entry_group | GROUP_IS_ORDERED;
    uint32_t *slot = slot_for(listing, key);
    if (!*slot && may_add && listing->count < listing->capacity) {
        listing->tallies[listing->count] = (struct group_tally){.key = key, .ready_since = INT64_MAX};
        *slot = ++listing->count;
    }
    return *slot ? &listing->tallies[*slot - 1] : NULL;
}

static bool out_of_memory(struct op *op)
{
    op_refuse(op, OP_UNAVAILABLE, OUT_OF_MEMORY);
    return false;
}

/* The tables count as part of the reply, which bounds the memory of all listings together. */
static bool begin(struct execution *exec, struct queue *queue, struct step *step)
{
    const struct op *op = exec->op;
    int64_t messages = op->list_groups.own_rules_only ? 0 : count_in(&queue->counts, STATES_ALL);
    struct group_listing new = {.capacity =
                                    (uint32_t)MIN(queue->own_rules_count + messages, GROUPS_COUNTED_MAX)};
    size_t slots = 2, rows = new.page_size = MIN(MAX(op->count, 1), new.capacity);
    while (slots < 2 * (size_t) new.capacity) slots *= 2;
    new.slot_mask = (uint32_t)slots - 1;
    new.bytes = new.capacity * sizeof *new.tallies + slots * sizeof *new.slots +
                rows *(sizeof *new.heap + sizeof *new.page + MESSAGE_KEY_MAX);
    if (!step_limit_reply(step, new.bytes)) return false;
    if (!(new.tallies = arena_alloc(exec->arena, new.capacity * sizeof *new.tallies)) ||
        !(new.slots = arena_alloc(exec->arena, slots * sizeof *new.slots)) ||
        !(new.heap = arena_alloc(exec->arena, rows * sizeof *new.heap)) ||
        !(new.page = arena_alloc(exec->arena, rows * sizeof *new.page)) ||
        !(exec->listing = arena_alloc(exec->arena, sizeof new)))
        return out_of_memory(exec->op);
    memset(new.slots, 0, slots * sizeof *new.slots);
    step->work += (unsigned)(slots / SLOTS_PER_WORK) + (unsigned)queue->own_rules_count;
    const struct named_rules *own;
    LIST_FOREACH (own, &queue->own_rules, link)
        tally_for(&new, group_key(step->model, (struct slice){own->name, own->name_size}, false), true);
    if (new.capacity == 0) new.phase = PICKING;
    *exec->listing = new;
    exec->end_id = step->model->next_id;
    exec->cursor = 1 - exec->end_id;
    return true;
}

static void count_entry(struct group_tally *tally, const struct entry *entry)
{
    unsigned state = STATE_BIT(entry->state);
    ++*(state & STATES_WAITING ? &tally->ready : state & STATES_OUT ? &tally->leased : &tally->delayed);
    tally->tenant_messages += !(entry->group & GROUP_IS_ORDERED);
    if (state & STATES_WAITING) tally->ready_since = MIN(tally->ready_since, entry_ready_at(entry));
}

/* Each phase returns whether it has ended. */

static bool count_groups(struct execution *exec, struct queue *queue, struct step *step)
{
    bool counts_all = !exec->op->list_groups.own_rules_only;
    struct walk walk = {.queue = queue, .states = STATES_ALL, .from = exec->cursor};
    for (const struct entry *entry; (entry = walk_next_paced(&walk, step).entry) && entry->id < exec->end_id;
         exec->cursor = walk.from) {
        if (!entry->group) continue;
        struct group_tally *tally = tally_for(exec->listing, entry->group, counts_all);
        if (tally) count_entry(tally, entry);
        if (tally || !counts_all) continue;
        op_refuse(exec->op, OP_TOO_LARGE,
                  "the queue has over 200,000 groups, which is more than a listing counts: own_rules=true "
                  "still lists those with rules of their own");
        return false;
    }
    return !step_is_stopped(step);
}

static bool comes_before(const struct group_tally *a, const struct group_tally *b)
{
    return a->ready != b->ready ? a->ready > b->ready : a->key < b->key;
}

static void heap_add(struct group_listing *listing, struct pick pick)
{
    size_t at = listing->heap_size++;
    for (; at > 0 && comes_before(listing->heap[(at - 1) / 2].tally, pick.tally); at = (at - 1) / 2)
        listing->heap[at] = listing->heap[(at - 1) / 2];
    listing->heap[at] = pick;
}

static void heap_replace_top(struct group_listing *listing, struct pick pick)
{
    struct pick *heap = listing->heap;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < listing->heap_size; at = child) {
        child += child + 1 < listing->heap_size && comes_before(heap[child].tally, heap[child + 1].tally);
        if (!comes_before(pick.tally, heap[child].tally)) break;
        heap[at] = heap[child];
    }
    heap[at] = pick;
}

static bool pick_groups(struct execution *exec, struct queue *queue, struct step *step)
{
    struct group_listing *listing = exec->listing;
    struct group_tally after = {.key = (uint64_t)exec->op->list_groups.key,
                                .ready = exec->op->list_groups.ready};
    for (; listing->considered < listing->count; step->work += WORK_PER_SIFT) {
        if (step_pause_if_due(step, queue)) return false;
        struct group_tally *tally = &listing->tallies[listing->considered++];
        struct pick pick = {tally, tally->ready_since};
        tally->shown = NULL;
        if (after.key && !comes_before(&after, tally)) continue;
        listing->has_more = listing->heap_size == listing->page_size;
        if (!listing->has_more)
            heap_add(listing, pick);
        else if (comes_before(tally, listing->heap->tally))
            heap_replace_top(listing, pick);
    }
    listing->page_size = listing->unnamed = listing->heap_size;
    if (listing->has_more) listing->last = *listing->heap->tally;
    return true;
}

static bool set_name(struct execution *exec, struct group_stats *row, struct slice name)
{
    exec->listing->unnamed--;
    return (row->name = arena_copy(exec->arena, name)).data || out_of_memory(exec->op);
}

/* Fills the page from its end. */
static bool sort_groups(struct execution *exec, struct queue *queue, struct step *step)
{
    struct group_listing *listing = exec->listing;
    for (; listing->heap_size; step->work += WORK_PER_SIFT) {
        if (step_pause_if_due(step, queue)) return false;
        struct pick pick = listing->heap[0];
        struct group_stats *row = pick.tally->shown = &listing->page[--listing->heap_size];
        heap_replace_top(listing, listing->heap[listing->heap_size]);
        const struct group *group = group_find(queue, pick.tally->key);
        *row = (struct group_stats){.ready = pick.tally->ready,
                                    .delayed = pick.tally->delayed,
                                    .leased = pick.tally->leased,
                                    .oldest_age = MAX(step->model->now - pick.ready_since, 0),
                                    .tenant_messages = pick.tally->tenant_messages,
                                    .rules = group_own_rules(group),
                                    .capped = group && group_is_capped(queue, group)};
        if (group && group->own &&
            !set_name(exec, row, (struct slice){group->own->name, group->own->name_size}))
            return false;
    }
    exec->cursor = 1 - exec->end_id;
    return true;
}

/* The row that the entry could name, or NULL. */
static struct group_stats *unnamed_row(struct group_listing *listing, const struct entry *entry)
{
    struct group_tally *tally = entry->group ? tally_for(listing, entry->group, false) : NULL;
    return tally && tally->shown && !tally->shown->name.data ? tally->shown : NULL;
}

/* How many more payloads are worth reading with this one: those right behind it that have a name to give. */
static int64_t names_ahead(struct group_listing *listing, struct entry_ref ref)
{
    const struct entry *next = ref.entry + 1, *end = ref.page->entries + ref.page->end;
    while (next < end && next->group != next[-1].group && unnamed_row(listing, next)) next++;
    return next - ref.entry - 1;
}

static bool read_name(struct execution *exec, struct group_stats *row, struct entry_ref ref,
                      struct step *step)
{
    int64_t ahead = payload_in_memory(step->model, ref.entry) ? 0 : names_ahead(exec->listing, ref);
    if (!payload_load(ref, ahead, step)) return false;
    struct slice envelope = {payload_in_memory(step->model, ref.entry) + ref.entry->size,
                             ref.entry->envelope_size};
    step->work += WORK_PER_NAME;
    return set_name(exec, row, envelope_read(envelope).group);
}

static bool name_groups(struct execution *exec, struct queue *queue, struct step *step)
{
    struct group_listing *listing = exec->listing;
    struct walk walk = {.queue = queue, .states = STATES_ALL, .from = exec->cursor};
    for (struct entry_ref ref;
         listing->unnamed && (ref = walk_next_paced(&walk, step)).entry && ref.entry->id < exec->end_id;
         exec->cursor = walk.from) {
        struct group_stats *row = unnamed_row(listing, ref.entry);
        if (row && !read_name(exec, row, ref, step)) return false;
    }
    return !step_is_stopped(step);
}

/* A group that has no name by now has lost all the messages that were counted, and is left out. */
static void finish(struct op *op, const struct group_listing *listing)
{
    op->groups = listing->page;
    for (size_t i = 0; i < listing->page_size; i++)
        if (listing->page[i].name.data) op->groups[op->found++] = listing->page[i];
    op->number = listing->last.ready;
    op->position = (int64_t)listing->last.key;
}

bool prepare_list_groups(struct execution *exec, struct plan *plan, struct step *step)
{
    static bool (*const phases[])(struct execution *, struct queue *, struct step *) = {
        [COUNTING] = count_groups, [PICKING] = pick_groups, [SORTING] = sort_groups, [NAMING] = name_groups};
    struct op *op = exec->op;
    struct queue *queue = queue_or_refuse(plan->model, op);
    if (!queue || !(exec->listing ? step_limit_reply(step, exec->listing->bytes) : begin(exec, queue, step)))
        return false;
    for (; exec->listing->phase < COUNT_OF(phases); exec->listing->phase++)
        if (!phases[exec->listing->phase](exec, queue, step)) return false;
    finish(op, exec->listing);
    return false;
}
