/* selection.h: the messages that a reply will carry. An operation selects them, loads their payloads and
 * allocates the reply while it prepares, and copies them out when it applies. */
#ifndef QUEUE_SELECTION_H
#define QUEUE_SELECTION_H

#include "queue/index.h"

#define REPLY_TOO_LARGE "the reply would be over 32 MiB: ask for fewer messages"

struct run {
    struct entry_ref first;
    uint32_t count;
};

/* Its runs are in model.runs, so there is one selection at a time. */
struct selection {
    struct queue *queue;
    uint32_t count;
    bool backward; /* It goes from the tail, so what is read with it lies before it. */
    size_t bytes;  /* Of the reply. */
    struct message *messages;
};

/* What one message adds to a reply. */
static inline size_t reply_size(const struct entry *entry)
{
    return sizeof(struct message) + entry_payload_size(entry);
}

static inline void selection_begin(struct selection *selection, struct queue *queue)
{
    *selection = (struct selection){.queue = queue};
    queue->model->runs.size = 0;
}

static inline struct run *selection_runs(const struct selection *selection)
{
    return (struct run *)(void *)selection->queue->model->runs.data;
}

static inline size_t selection_run_count(const struct selection *selection)
{
    return selection->queue->model->runs.size / sizeof(struct run);
}

/* Whether the reply would stay within the limit. Its first message may have any size. */
static inline bool selection_has_space(const struct selection *selection, const struct entry *entry,
                                       size_t limit)
{
    return selection->count == 0 || selection->bytes + reply_size(entry) <= limit;
}

/* False after noting OBSTACLE_NO_MEMORY. */
MUST_CHECK bool selection_add(struct selection *selection, struct entry_ref first, uint32_t count,
                              struct step *step);
/* Begins a selection of the walk's next `count` entries. False if OP_REPLY_MAX has cut it short. */
bool selection_walk(struct selection *selection, struct walk walk, int64_t count, struct step *step);
/* Points the selection at the same entries in a page that has been opened, while its excerpt is still there
 * to be read. */
void selection_follow_entries(struct page *page);
/* Keeps the first `count` messages. */
void selection_truncate(struct selection *selection, uint32_t count);
/* Whether every payload is in memory. If they must be read, so are up to `ahead` of the next in `states`.
 * Messages that turn out to be damaged are dropped, and the step pauses. */
bool selection_load(const struct selection *selection, unsigned states, int64_t ahead, struct step *step);
/* Likewise for a scan, whose payloads are to push no others out of the cache. Select none that is damaged. */
bool selection_load_uncached(const struct selection *selection, struct step *step);
/* Refuses the operation if there is no memory for its reply. */
bool selection_allocate(struct selection *selection, struct execution *exec);
/* Gives the operation its messages, all but the receipts' store. */
void selection_copy(const struct selection *selection, struct execution *exec);

/* Whether its last read has shown that. */
static inline bool payload_is_damaged(const struct entry *entry)
{
    return entry->location && entry->cached == TICKET_DAMAGED;
}

/* As selection_load, for one entry that is to be in no reply. It ends any selection. */
bool payload_load(struct entry_ref ref, int64_t ahead, struct step *step);
/* NULL if it is not in memory. It lasts until the next put or read. */
const char *payload_in_memory(const struct model *model, const struct entry *entry);
/* Sets the fields that come from the entry alone. */
void message_describe(const struct model *model, const struct entry *entry, struct message *message);

#endif
