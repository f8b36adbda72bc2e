/* rules.h: what the model's files offer one another. */
#ifndef QUEUE_RULES_H
#define QUEUE_RULES_H

#include "queue/index.h"

/* About what the journal spends on a message besides its payload. */
enum { ENTRY_OVERHEAD = 40 };
/* Of the bodies that merged requests put or take, unless there is just one. */
enum { MERGED_BYTES_MAX = 64 << 10 };
/* A request that has opened this many pages lets others go first. */
enum { PAGES_PER_TURN = 32 };

#define REPLY_TOO_LARGE "the reply would be over 32 MiB: ask for fewer messages"

static inline bool is_hindered(const struct model *model)
{
    return model->obstacle != OBSTACLE_NONE || model->failed;
}

static inline bool would_overrun(struct model *model, size_t bytes)
{
    return model->backing->would_overrun(model->backing, bytes);
}

/* A cause that lives in the request's arena. */
PRINTF_LIKE(3, 4)
void request_refuse(struct request *request, enum op_status status, const char *format, ...);

static inline int64_t queue_waiting(const struct queue *queue)
{
    return tally_count(&queue->tally, STATES_WAITING);
}

static inline bool is_named(const char *setting)
{
    return setting && *setting;
}

/* registry.c */
uint64_t queue_key(const struct model *model, struct slice name);
bool queue_exists(const struct queue *queue);
/* The queue that a request names, or NULL: with a status if that is an error, and OP_OK if it is only
 * absent. `makes` is for requests that create their queue unless told otherwise. */
struct queue *queue_for(struct model *model, struct op *op, struct slice name, bool makes);
/* As queue_obtain, but within the limit on queues. */
struct queue *queue_admit(struct model *model, struct op *op, struct slice name);
void queue_keep(struct queue *queue);
void queue_describe(struct queue *queue);
void queue_delete(struct queue *queue);
void queue_free_if_unused(struct queue *queue);
void queue_free(struct queue *queue);

/* Something happened that may serve its waiters, or leave it unused. */
static inline void queue_stir(struct queue *queue)
{
    if (queue->stirred) return;
    queue->stirred = true;
    STAILQ_INSERT_TAIL(&queue->model->stirred, queue, stirred_link);
}

/* configure.c */
void queue_resolve_settings(struct queue *queue);
void queue_drop_settings(struct queue *queue);
void run_configure(struct model *model, struct request *request);

/* payload.c */
bool payload_is_at_hand(struct spot spot);
/* Whether the payload is at hand, or must be read at once. Otherwise `count` of them are read for later. */
bool payload_reach(struct spot spot, unsigned states, int64_t count);
/* The length of the run of plain entries here whose payloads are stored and at hand. */
size_t plain_run_at(struct spot spot, size_t most, size_t most_bytes);
/* Valid until the next call into the model. NULL at an obstacle, or for a damaged one, which is removed. */
const char *payload_get(struct spot spot);
/* Looks at the next `count` entries of a copy of the walk. Returns how many fit in one reply, and sets
 * `cut` if more would not; returns 0 at an obstacle. */
uint32_t payloads_reach(struct walk walk, int64_t count, bool *cut);
/* Fills in all but the receipt's store. False as for payload_get. */
bool message_read(struct spot spot, struct arena *arena, struct message *message);
/* Refreshes the fields that come from the entry alone. */
void message_describe(const struct model *model, const struct entry *entry, struct message *message);

/* read_ahead.c */
void read_pages_ahead(struct page *page, unsigned states);
void read_payloads_ahead(struct spot spot, unsigned states, int64_t count);
void keep_reading_ahead(struct queue *queue);
/* For work that can run through any number of messages. True, with an obstacle, once it has had its turn. */
bool must_pause(struct queue *queue);

/* put.c */
/* Sets the entry's group and envelope size, and extends its checksum. The result is in the scratch buffer. */
struct slice pack_envelope(struct model *model, const struct draft_options *options, struct entry *entry);
void run_put(struct model *model, struct request *request);

/* arrive.c */
/* Whether the target can take the entry, as for load_check. */
enum op_status move_check(const struct queue *target, const struct entry *entry);
/* `moved` is the entry as it is to arrive, but for its id. */
void move_entry(struct spot from, struct queue *target, struct entry moved, enum list_end end);

/* deliver.c */
void run_delivery(struct model *model, struct request *request);
/* The first ready entry, once ended delays and leases ahead of it have been dealt with. */
struct spot queue_head(struct queue *queue);

/* lease.c */
void run_by_receipt(struct model *model, struct request *request);
void update_entry(struct spot spot, enum entry_state state, int64_t until, uint32_t deliveries);
/* Ends a lease without confirming it. `delay` counts from `since`, and may be OP_FROM_SETTINGS. */
void return_entry(struct spot spot, int64_t since, int64_t delay);
void confirm_entry(struct spot spot);
/* Moves it to the dead-letter queue if it has had all its deliveries and there is room. */
bool retire_entry(struct spot spot);
/* Moves it to the queue that a setting names, noting where it came from. False if it has to stay. */
bool divert_entry(struct spot spot, const char *target_name, bool restart_age);
void run_redrive(struct model *model, struct request *request);

/* session.c */
/* How many open reads the session has there; those that have ended count only below `limit`. */
int64_t session_open_count(struct session *session, struct queue *queue, int64_t limit);
void session_hold(struct request *request, struct queue *queue, const struct entry *entry);
void run_close_or_abort(struct model *model, struct request *request);
void run_end_session(struct model *model, struct request *request);
void sessions_free(struct model *model);

/* groups.c */
enum group_verdict { GROUP_FREE, GROUP_SET_ASIDE, GROUP_AT_LIMIT };
enum group_verdict group_admit(struct spot spot);
void group_changed(struct queue *queue, uint64_t key, int locks, bool left_ready);
/* Before one blocked entry is removed. */
void group_strike_out(struct queue *queue, const struct entry *entry);
/* Before the blocked entries are dropped. With `locks`, forgets those too. */
void groups_forget(struct queue *queue, bool locks);
MUST_CHECK bool groups_rebuild(struct queue *queue);

/* dedupe.c */
/* The key of a draft that has one, with no id or expiry yet. */
struct dedupe_key dedupe_key_for(const struct queue *queue, const struct draft_options *options);
const struct dedupe_key *dedupe_find(const struct model *model, const struct dedupe_key *key);
/* Drops up to `most` keys that expire before then. */
void dedupe_expire(struct queue *queue, int64_t before, int64_t most);

/* timers.c */
void wake_page(struct page *page);
/* Returns the head that is left. */
struct spot expire_head(struct queue *queue);
void schedule_sweep(struct queue *queue);

/* browse.c */
void run_browse(struct model *model, struct request *request);
void run_range(struct model *model, struct request *request);
/* Reads the walk's next `count` messages into the request's results. */
void collect_messages(struct request *request, struct walk walk, int64_t count, bool all_or_none);

/* remove.c */
void remove_run(struct spot spot, size_t count);

static inline void remove_entry(struct spot spot)
{
    remove_run(spot, 1);
}

void run_remove(struct model *model, struct request *request);
void run_remove_equal(struct model *model, struct request *request);
void run_flush_or_expire(struct model *model, struct request *request);
void run_delete(struct model *model, struct request *request);

/* stats.c */
void run_stats(struct model *model, struct request *request);
void run_list(struct model *model, struct request *request);

/* waiters.c */
void waiters_dismiss(struct queue *queue);
/* A waiter that had to wait for this queue's read may have left a message in another of its queues. */
void waiters_stir_others(struct queue *queue);

#endif
