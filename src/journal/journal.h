/* journal.h: one write-ahead log for all queues, which keeps a model durable.
 *
 * Its owner calls it from one thread at a time. Once it is open, it never blocks that thread: work that
 * blocks comes out as disk tasks, which the owner runs on any thread and then hands back.
 *
 * A commit is first appended (in memory), then written, then *settled*, which means that the replies that
 * depend on it may be sent. With `sync_always` a commit settles when it is synced, and otherwise when it
 * is written. On a slow disk several may be in flight at once, and they settle in order.
 *
 * A failed write or fsync is never retried: the kernel may have dropped those pages, and a later success
 * would prove nothing. The journal then reports a failure and must not be used further. */
#ifndef JOURNAL_JOURNAL_H
#define JOURNAL_JOURNAL_H

#include <saker/saker.h>

#include "journal/disk.h"
#include "journal/disk_speed.h"
#include "queue/model.h"

struct journal;

struct journal_options {
    int64_t segment_size, memory;
    bool sync_always;
    int64_t wall_now;
    uint64_t fresh_seed; /* Random: the seed of a folder that has none yet. */
};

enum { COMMITS_IN_FLIGHT_MAX = 8 };

enum disk_task_kind { DISK_TASK_COMMIT, DISK_TASK_READ, DISK_TASK_HOUSEKEEPING };

struct disk_task {
    enum disk_task_kind kind;
    void (*work)(struct disk_task *task); /* Blocks. Touches only the task and the disk. */
    bool syncs;                           /* Commits only: it includes an fsync. */
    enum commit_length length;            /* Likewise. */
    /* A read that the kernel's cache has served, so `work` will not block. */
    bool instant;
    bool is_pause; /* A read of nothing. It is to end once other requests have had a turn. */

    /* These fields are for the owner's use. */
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
/* Call it only when no task is running. */
void journal_destroy(struct journal *journal);
struct model *journal_model(const struct journal *journal);
/* Whether journal_open started the folder. */
bool journal_is_new(const struct journal *journal);
/* NULL while all is well. */
const char *journal_failure(const struct journal *journal);

/* Asks a remote disk whether it has lost commits, and if so reports damage and returns true. The last
 * checkpoint may be among the lost commits, so a new one is scheduled. */
bool journal_note_loss(struct journal *journal);

/* As storage.reserve. After ROOM_SOON, ask again when a task has ended. */
enum room journal_reserve(struct journal *journal, size_t bytes, enum purpose purpose);
/* Reserves room, and if that is ready, keeps all that is appended in one commit until the transaction ends.
 * Meanwhile nothing is committed, and side effects that outgrow the segment make it longer. */
enum room journal_begin_transaction(struct journal *journal, size_t bytes, enum purpose purpose);
void journal_end_transaction(struct journal *journal);

/* Watermarks in the log, as the sequence numbers of commits. */
struct journal_marks {
    uint64_t appended; /* The commit that holds the latest record. */
    uint64_t settled;  /* A reply that depends on no later commit may be sent. */
    uint64_t barrier;  /* Every reply depends on this commit: it changed the whole server's state. */
    uint64_t records;  /* A count of records, which shows whether some work appended anything. */
};

const struct journal_marks *journal_marks(const struct journal *journal);

/* Whether what has been appended will take so long to write, or has filled its segment, that it should not
 * wait for more. */
bool journal_has_long_commit(const struct journal *journal);
/* Whether journal_commit has something to do: records, a sync, or a step of a checkpoint or compaction. */
bool journal_wants_commit(const struct journal *journal);
/* Does one step of maintenance if any is due, then seals what has been appended and returns the task that
 * writes it. NULL if there is nothing to write, or no more such tasks should run at once. */
struct disk_task *journal_commit(struct journal *journal);
/* Makes the open commit be written even if it stays empty, and returns its sequence number. */
uint64_t journal_ask_for_commit(struct journal *journal);
/* Has this commit and later ones hold the model's present clock_offset, and asks for this one. */
void journal_record_clock_offset(struct journal *journal);
/* Makes the next commit sync, if anything is unsynced. Pass `last` at shutdown: it stops maintenance and
 * adds an empty commit, so that recovery can tell damage to the last real commit from a torn write. */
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
/* True while the disk is full, or a backup keeps segments from being reused. Nothing signals the end of
 * either, so the owner should then call journal_retry every so often. */
bool journal_wants_retry(const struct journal *journal);
void journal_retry(struct journal *journal);

#endif
