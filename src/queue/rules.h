/* rules.h: what the model's files offer one another. A function that takes a step belongs to the prepare
 * phase, and may meet an obstacle: see step.h. */
#ifndef QUEUE_RULES_H
#define QUEUE_RULES_H

#include "queue/selection.h"

/* About what the storage spends on a message besides its payload, on removing one, and on removing a run. */
enum { ENTRY_OVERHEAD = 40, REMOVAL_BYTES = 8, RANGE_BYTES = 24 };
/* Likewise on the history of one that has failed. */
enum { HISTORY_OVERHEAD = 16 };
/* Likewise on noting that a rate has been spent. */
enum { RATE_BYTES = 20 };
/* Of the bodies that merged requests put, or of the reply to those that take, unless there is just one. */
enum { MERGED_BYTES_MAX = 64 << 10 };

/* Of the settings and labels that APIs have set on one queue, packed. */
enum { CONFIGURATION_MAX = 64 << 10 };

/* The deadline of an entry that is open because it has been offered, which tells it from an open read. */
#define UNTIL_OFFER_ENDS (INT64_MAX / 4)

#define OUT_OF_MEMORY "the server is out of memory"

/* As op_refuse, with a cause that lives in the request's arena. */
PRINTF_LIKE(3, 4)
void refuse_printf(struct execution *exec, enum op_status status, const char *format, ...);

static inline int64_t queue_waiting(const struct queue *queue)
{
    return count_in(&queue->counts, STATES_WAITING);
}

static inline bool is_tail(const struct queue *queue, enum list_end end)
{
    return end != queue->consuming_end && end != END_ANY && queue->consuming_end != END_ANY;
}

/* Whether priorities or turns say which message is next. Both of Redis's ends then give that one. */
static inline bool queue_is_reordered(const struct queue *queue)
{
    return queue->priorities.messages || queue->settings->fair;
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
/* As queue_for on the operation's own queue, but one that is absent is OP_NO_QUEUE. */
struct queue *queue_or_refuse(struct model *model, struct op *op);
/* As queue_obtain, but within the limit on queues. */
struct queue *queue_admit(struct model *model, struct op *op, struct slice name);
/* Makes it exist even while it is empty. */
void queue_keep(struct queue *queue);
/* Reports its stored fields. */
void queue_describe(struct queue *queue);
void queue_delete(struct queue *queue);
void queue_free_if_unused(struct queue *queue);
void queue_free(struct queue *queue);

/* Notes that something has happened which may serve the queue's waiters, or leave the queue unused. */
static inline void queue_notify(struct queue *queue)
{
    if (queue->notified) return;
    queue->notified = true;
    STAILQ_INSERT_TAIL(&queue->model->notified, queue, notified_link);
}

/* configure.c */
void queue_resolve_settings(struct queue *queue);
void queue_drop_settings(struct queue *queue);
bool accepts_dead_letters_from(const struct settings *settings, struct slice source);

/* reload.c */
/* Sets the defaults from the model's rulebook, and makes the queues that it names. */
void rulebook_take_effect(struct model *model);
/* Visits some more queues, if a reload is under way. True if any are left. */
bool reload_go_on(struct model *model);
void reload_free(struct reload *reload);

/* order.c */
/* Whether a waiter is worth waking. */
bool queue_may_deliver(const struct queue *queue);
/* The ready entry that is next in line, once the delays, leases and group locks that have ended ahead of it
 * have been dealt with. */
struct entry_ref queue_first_ready(struct queue *queue, struct step *step);
/* Whether the first page has delays or leases that have ended, which a delivery would deal with. */
bool queue_head_is_overdue(const struct queue *queue);
/* The first such entry that the delivery rules let pass. */
struct entry_ref next_deliverable(struct queue *queue, struct step *step);
/* Likewise for a lease that has just chosen an entry of an ordered group, which on a FIFO queue it stays
 * with. */
struct entry_ref next_deliverable_after(struct entry_ref chosen, struct step *step);
/* The length of the run that such an entry starts, of entries that need no rule: at least 1. */
uint32_t deliverable_run(struct entry_ref first, uint32_t most, size_t most_bytes);
/* For a delivery at the tail: as next_deliverable, but the last such entry. `walk` goes backward over the
 * waiting entries. It ends at a message that has a group, whose order must hold, and next_deliverable takes
 * over. */
struct entry_ref last_deliverable(struct walk *walk, struct step *step);

/* The delivery rules, besides that of groups.h. */
bool drop_if_expired(struct entry_ref ref, struct step *step);          /* timers.c */
bool dead_letter_if_exhausted(struct entry_ref ref, struct step *step); /* dead_letters.c */

/* limits.c */
static inline bool queue_is_paused(const struct queue *queue)
{
    return queue->settings->paused || queue->paused_until > queue->model->now;
}

/* Begins a pause that ends by itself. A length of 0 ends one. */
void limits_pause(struct queue *queue, int64_t length);
/* The most messages that the queue may give now, to a lease or an open read if they `will_be_out`. */
int64_t delivery_limit(const struct queue *queue, bool will_be_out);
void limits_count_delivered(struct queue *queue, int64_t count);
/* Has the queue's waiters tried again at this time, or sooner. */
void limits_wake_by(struct queue *queue, int64_t time);
/* Once the queue's settings have changed. */
void limits_reconsider(struct queue *queue);
void limits_tick(struct model *model);

/* read_ahead.c */
/* Has the step wait for this cold page, and reads the next few that have entries in `states` with it. */
void read_pages(struct page *page, unsigned states, struct step *step);
/* Adds the pages before it to that read, for a step that goes backward. */
void read_pages_behind(struct page *page, unsigned states, struct step *step);
/* Has it wait for the selection's payloads, as for selection_load. */
void read_payloads(const struct selection *selection, struct entry_ref missing, unsigned states,
                   int64_t ahead, struct step *step);
void read_payloads_uncached(const struct selection *selection, struct step *step);
/* Call it once a delivery has passed `ahead.mark`. */
void keep_reading_ahead(struct queue *queue);

/* eviction.c */
/* Once the read that they were pinned for has ended. */
void queue_unpin_pages(struct queue *queue);
/* Makes a packed page cold, unless it is needed or would have to be written first. */
void page_evict_if_stored(struct page *page);

/* put.c */
/* What is wrong with the options on this queue, or NULL. */
const char *draft_fault(const struct queue *queue, const struct draft_options *options);
/* From now, whether the options give a delay, a time or neither. */
int64_t draft_delay(const struct queue *target, const struct draft_options *options);
/* Sets the entry's group, priority and envelope size, and extends its checksum. The result is in the scratch
 * buffer. */
struct slice pack_envelope(struct model *model, const struct draft_options *options, struct entry *entry);

/* lease.c */
/* As index_update, and reports the change. */
void update_entry(struct entry_ref ref, enum entry_state state, int64_t until, uint32_t deliveries);
/* `length` may be OP_FROM_SETTINGS. */
void lease_entry(struct entry_ref ref, int64_t length, uint32_t deliveries);
/* So that the entry's next lease differs from its last, even with the same count of deliveries. */
void change_lease_mark(struct model *model, const struct entry *entry);
/* `queue` is the one that it was delivered from. */
void confirm_entry(struct queue *queue, struct entry_ref ref);
/* Ends a lease or an open read without confirming it. `dead_letter_queue` is what prepare_death_if_exhausted
 * gave. `setback` is SETBACK_NONE if a reason has been kept instead. `delay` may be OP_FROM_SETTINGS. */
void return_entry(struct entry_ref ref, struct queue *dead_letter_queue, enum setback setback, int64_t delay);

/* session.c */
/* How many open reads the session has there. Those that have ended count only while it is below `limit`. */
int64_t prune_and_count_reads(struct session *session, struct queue *queue, int64_t limit);
/* How many more timed reads the session may begin there. */
int64_t timed_reads_left(struct session *session, struct queue *queue);
bool session_has_read(struct session *session, struct entry_ref ref);
/* For one that it has. */
void session_drop_read(struct session *session, struct entry_ref ref);
void session_add_read(struct execution *exec, struct queue *queue, const struct entry *entry);
/* The entry, if it is still open from that delivery. It never needs a read. */
struct entry_ref find_open_entry(struct queue *queue, int64_t id, uint32_t delivery);
void sessions_free(struct model *model);

/* timers.c */
/* Ends the delays and leases that are due in an open, overdue page. */
void end_due_timers(struct page *page, struct step *step);
/* Clears expired messages off the head, and returns the first that is left. */
struct entry_ref expire_head(struct queue *queue, struct step *step);
/* Has the queue looked at soon for messages, keys or a queue that expire, if it can have any. */
void schedule_sweep(struct queue *queue);
/* Lets a sweep that waited for a read go on in the next tick, even if no time has passed. */
void sweep_without_delay(struct queue *queue);

/* reschedule.c */
/* Whether the queue may have a message with this priority too. */
bool priority_fits(const struct priorities *priorities, int64_t priority);
/* These two report the change. */
void set_priority(struct entry_ref ref, int64_t priority);
void set_delay(struct entry_ref ref, int64_t delay);

/* remove.c */
/* These two are for messages that a client has asked to have removed. */
void count_removed(struct queue *queue, int64_t count);
void remove_unread(struct entry_ref ref);
/* As index_remove, and reports the change. */
void remove_run(struct entry_ref first, size_t count);

static inline void remove_entry(struct entry_ref ref)
{
    remove_run(ref, 1);
}

/* waiters.c */
/* Ends the waits on a queue that has been deleted. */
void waiters_dismiss(struct queue *queue);
/* A waiter that had to wait for this queue's read may have left a message in another of its queues. */
void waiters_notify_other_queues(struct queue *queue);

#endif
