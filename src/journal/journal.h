/* journal.h: one log for all queues, which keeps a model durable.
 *
 * Its owner calls it from one thread at a time. Once it is open, it never blocks that thread: work that
 * blocks comes out as disk tasks, to be run on any thread and handed back. Invariant: settled <= written <=
 * appended, in commits; when every commit is synced, settled means synced. A failed write or sync is never
 * retried: the kernel may have dropped those pages, and a later success would prove nothing. The journal then
 * reports a failure and must not be used further. */
#ifndef JOURNAL_JOURNAL_H
#define JOURNAL_JOURNAL_H

#include <saker/saker.h>

#include "journal/disk.h"
#include "queue/model.h"

struct journal;

struct journal_options {
    int64_t segment_size, memory;
    bool sync_always;
    int64_t wall_now;
    uint64_t fresh_seed; /* Random: the seed of a folder that has none yet. */
};

enum disk_task_kind { DISK_TASK_COMMIT, DISK_TASK_READ, DISK_TASK_HOUSEKEEPING };

struct disk_task {
    enum disk_task_kind kind;
    void (*work)(struct disk_task *task); /* Blocks. Touches only the task and the disk. */
    bool syncs, is_long;                  /* DISK_TASK_COMMIT */
    bool instant;                         /* Its work will not block after all. */

    /* The owner's. */
    saker_task stage_task;
    saker_msg done;
    void *owner;
    STAILQ_HEAD(parked_batches, batch) parked;
    struct parked_batches parked_last;

    STAILQ_ENTRY(disk_task) link;
};

/* Recovers the folder, or starts a new one, and makes what it found durable. It takes the rulebook over,
 * whatever the outcome; the disk stays the caller's. */
struct journal *journal_open(struct disk *disk, const struct journal_options *options, struct rulebook *book,
                             struct error *error);
/* Once no task is running. */
void journal_destroy(struct journal *journal);
struct model *journal_model(const struct journal *journal);
/* NULL while all is well. */
const char *journal_failure(const struct journal *journal);

/* Asks a remote disk whether it has lost commits. That is damage. The last checkpoint may be among them, so
 * another follows. */
bool journal_note_loss(struct journal *journal);

/* As storage.reserve. After ROOM_SOON, ask again when a task has ended. */
enum room journal_reserve(struct journal *journal, size_t bytes, enum purpose purpose);
/* Reserves room, and if that is ready, keeps all that is appended in one commit until the transaction ends.
 * Meanwhile nothing is committed, and side effects that outgrow the segment make it longer. */
enum room journal_begin_transaction(struct journal *journal, size_t bytes, enum purpose purpose);
void journal_end_transaction(struct journal *journal);

/* Commits by sequence number. */
struct journal_marks {
    uint64_t appended; /* Holds the latest record. */
    uint64_t settled;  /* A reply that depends on this one, or an earlier, may leave. */
    uint64_t barrier;  /* Every reply depends on this one. */
    uint64_t records;  /* Not a commit: a count that shows whether some work appended anything. */
};

const struct journal_marks *journal_marks(const struct journal *journal);

/* Whether what has been appended will take so long to write that other work should go on meanwhile. */
bool journal_has_long_commit(const struct journal *journal);
/* Whether journal_commit has something to do: records, a sync, or a step of a checkpoint or compaction. */
bool journal_wants_commit(const struct journal *journal);
/* Does that step, then seals what has been appended. NULL if there is nothing to write. */
struct disk_task *journal_commit(struct journal *journal);
/* Has the open commit written even if it stays empty, and returns its sequence number. */
uint64_t journal_ask_for_commit(struct journal *journal);
/* Has the next commit synced, if anything written is not. With `last`, it also vouches for the commit before
 * it, whose damage could otherwise pass for a torn tail, and background work ends. */
void journal_request_sync(struct journal *journal, bool last);
bool journal_is_synced(const struct journal *journal);
/* Whether it has failed, or has a task that a request waits for. */
bool journal_needs_attention(const struct journal *journal);
/* The next read or housekeeping task to start, or NULL. */
struct disk_task *journal_next_task(struct journal *journal);
/* After a read, first try again whatever waited for it, and then call journal_release_read. */
void journal_task_done(struct journal *journal, struct disk_task *task);
void journal_release_read(struct journal *journal);
/* Blocks, so it is for work that is done before serving. If the step waits for a read, this makes the read,
 * starts the step afresh and returns true. Call journal_release_read when the step has ended. */
bool journal_read_for_step(struct journal *journal, struct step *step);
/* While it is short of space, or held up by a reader of the folder, call journal_retry every so often. */
bool journal_wants_retry(const struct journal *journal);
void journal_retry(struct journal *journal);

#endif
