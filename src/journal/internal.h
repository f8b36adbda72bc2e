/* internal.h: the journal's state, and what its files offer one another.
 *
 * The log is a series of files called segments. Records are appended to the *active* segment. *Spares* are
 * empty segments, allocated ahead of need. A *retired* segment holds nothing that is still needed, and
 * waits to be recycled as a spare or removed.
 *
 * *Maintenance* is the journal's own background work: checkpoints (checkpoint.c), compaction
 * (compaction.c), and the two together on a full disk (reclaim.c). *Room* is allocated space that has not
 * been written yet, and *headroom* is the part of it that is held back so that a full disk can drain
 * (room.c). */
#ifndef JOURNAL_INTERNAL_H
#define JOURNAL_INTERNAL_H

#include "journal/format.h"
#include "journal/inspect.h"
#include "journal/journal.h"
#include "queue/index.h"

struct segment {
    uint32_t number;
    int64_t size;
    int64_t written; /* How far the log came before it moved on; 0 if that was before the start. */
    int64_t live;    /* The bytes in it that the last checkpoint or survey found still needed. */
    /* The stored size of the index pages that point into it. Compacting it means rewriting those too. */
    int64_t index_bytes;
    /* Its blocks up to here have been written before, so an fsync there changes no metadata. */
    int64_t prewritten;
    bool is_new; /* It was created since the start, so the rest have not. */
    bool has_header, damaged;
    bool has_old_header; /* Its header names an earlier format. */
    bool victim;         /* The compaction under way is emptying it. */
    bool unreadable;     /* Compaction failed to read it, and will not choose it again. */
};

struct commit {
    STAILQ_ENTRY(commit) link;
    struct commit_header header;
    struct buffer bytes;
    size_t
        filler; /* Zeros that follow those in the buffer, and are written too, but take no room in the log. */
};

STAILQ_HEAD(commit_list, commit);

/* A task that writes and syncs some commits. It keeps its file open between runs. */
struct commit_task {
    struct disk_task base;
    struct commit_list commits;
    struct disk *disk;
    uint64_t seed;
    int file;
    uint32_t file_number; /* 0 if it has no file. */
    /* Set while it moves on to a new segment: every such task. None of the others runs meanwhile. */
    struct commit_task *all;
    uint64_t written, synced; /* Sequence numbers. */
    bool has_unsynced;
    bool is_direct; /* Its commits that are whole blocks go past the kernel's cache, so it runs alone. */
    struct disk_sample sample;
    int64_t sync_count, next_id;
    bool in_use, has_ended, failed;
    struct error error;
};

enum segment_action {
    SEGMENT_CREATE,
    SEGMENT_GROW_SPARE,  /* For one request that is larger than a segment. */
    SEGMENT_GROW_ACTIVE, /* For a transaction that has outgrown the active segment. */
    SEGMENT_UPGRADE,     /* Rewrites the header with the current format version. */
    SEGMENT_PREWRITE,
    SEGMENT_RECYCLE,    /* Renames a retired segment, which makes it the newest spare. */
    SEGMENT_REMOVE,     /* Deletes a retired segment. */
    SEGMENT_QUARANTINE, /* Renames a retired segment that is damaged to NUMBER.damaged. */
    SEGMENT_REMOVE_SPARE
};

/* The task that creates, grows, renames and removes segment files. The journal has one, so these actions
 * never overlap. */
struct segment_task {
    struct disk_task base;
    struct disk *disk;
    uint64_t seed;
    enum segment_action action;
    struct segment *segment;
    uint32_t old_number, number;
    int64_t size; /* The size that the file is to have. */
    bool running;
    /* A prewrite: how much to write at a time, which the store actor keeps up to date and sets to 0 when a
     * request waits for this task; and how far it has come. */
    _Atomic int64_t chunk, prewritten;
    struct disk_sample sample; /* Of writing a new segment's header. */
    bool fatal;                /* A sync failed, so the journal must stop. */
    int status;
};

/* Reads payloads or index pages back. Each is a *piece*. Pieces that lie close together on disk form a
 * *run*, which is fetched in one call. */
struct read_task {
    struct disk_task base;
    LIST_ENTRY(read_task) all;
    struct disk *disk;
    uint64_t queue_key;
    bool has_ended;
    int error; /* The errno of the read that failed, or 0. */
    size_t count, size;
    char *bytes;
    struct piece {
        struct read_item item;
        size_t offset;
        enum read_result result;
        bool starts_run;
        bool used_second_copy;
    } pieces[];
};

static inline struct slice piece_bytes(const struct read_task *task, const struct piece *piece)
{
    return (struct slice){task->bytes + piece->offset, piece->item.extent.size};
}

enum maintenance {
    MAINTENANCE_IDLE,
    MAINTENANCE_SNAPSHOT,  /* A checkpoint is going through the queues. */
    MAINTENANCE_SYNC_ROOT, /* The checkpoint has been appended, and waits for its sync. */
    MAINTENANCE_PUBLISH,   /* It waits for the sync of a first commit whose header points to it. */
    MAINTENANCE_CONFIRM,   /* It waits for a second such commit, so that damage to either does not lose it. */
    MAINTENANCE_COMPACT,
    MAINTENANCE_SURVEY,
};

/* The work of maintenance is counted in bytes copied. These take about as long as copying so many bytes. */
enum {
    QUEUE_VISIT_COST = 256,
    PAGE_VISIT_COST = 128,
    USAGE_COST = 32, /* For each segment that a visited page points into. */
    ENTRY_COST = 32, /* To pack or unpack one. */
    KEY_CHUNK_VISIT_COST = 128,
    READ_COST = 512, /* For each piece. */
};

/* See maintenance.c. */
struct pacing {
    int64_t appended; /* The bytes that had been appended to the log when maintenance last looked. */
    int64_t lag;      /* The bytes that requests have appended since the checkpoint or compaction began. */
    int64_t work_due;
    int64_t step_budget, step_work; /* Of the step that is running. */
    bool throttles_puts;
};

/* The pass of compaction that is under way. */
struct compaction {
    struct buffer batch;    /* The pages that it is working on, each a struct batch_page. */
    size_t pages_done;      /* In that batch. */
    struct read_task *read; /* Its latest read, which is kept until all of it has been used. */
    int64_t bytes_copied;
};

/* The checkpoint that is being written. Its *manifest* lists the queues, their index pages and their dedupe
 * keys, and is appended in parts. Its *root* says where the replay begins, and where those parts are. */
struct checkpoint {
    uint64_t begin;         /* The position from which a restart will replay. */
    struct buffer manifest; /* The records that have yet to be appended. */
    uint64_t queue_key;     /* Of the queue whose pages are being listed, or 0 between queues. */
    int64_t end_id;         /* Above every id in that queue when its snapshot began. */
    struct buffer root;
    struct extent root_extent;
    int64_t next_id;               /* The model's, as it began. */
    int64_t bytes, manifest_bytes; /* Written so far: in all, and for the manifest alone. */
    int64_t dirtied_bytes;         /* The value of dirtied_bytes() when it began. */
};

/* The last survey, which is a dry run of a checkpoint: see reclaim.c. */
struct survey {
    int64_t checkpoint_bytes; /* The most that a checkpoint would write. */
    int64_t page_bytes;       /* The part of that which is for changed index pages. */
    /* The conditions under which it was made. It is not repeated until one of them has improved. */
    uint64_t records;
    int64_t net_room;
    bool urgent;
};

struct journal {
    struct storage storage;
    struct model *model;
    struct disk *disk;
    struct journal_options options;
    bool is_new;
    int64_t clock_offset;          /* What commits record. */
    struct inspection *inspection; /* Set when the folder is open only to be checked or copied. */
    bool failed, closing;
    struct error error;

    /* Segments: see segments.c. */
    struct deque segments; /* By number: the filled ones, the active one, then the spares. */
    struct segment *active;
    size_t spares;
    struct deque retired;
    struct segment_task segment_task;
    /* There was no such task to start, and nothing has since happened that could call for one: no reservation
     * beyond `granted_until`, checkpoint, retry or end of a task. It saves looking after every commit. */
    bool segments_need_nothing;
    /* Some work was told to wait for a spare, so one must be made even if less headroom is needed by now. */
    bool waits_for_spare;
    bool allocation_failed; /* The last attempt to create a segment failed. journal_retry clears this. */
    int allocation_errno;
    bool retire_blocked; /* The last attempt to recycle or remove one failed, as it does during a backup. */
    int64_t spare_size_wanted;  /* The size that a large request needs the next spare to have, or 0. */
    int64_t active_size_wanted; /* The size that a transaction needs the active segment to have, or 0. */
    int64_t size_refused;       /* The size to which a segment could not be grown, or 0. */
    struct disk_speed speed;

    /* Room: see room.c. */
    uint64_t granted_until; /* A reservation that ends before this position needs no further checks. */
    bool in_transaction;
    size_t transaction_bytes; /* What the open transaction reserved when it began. */
    /* Changes may use the headroom, with no new survey, while room_beyond_checkpoint() is above this. */
    int64_t borrow_floor;

    /* Commits: see commit.c and records.c. */
    struct commit *open;             /* Records are appended to this one. */
    struct commit_list sealed, pool; /* Those that wait for the writer, and those kept for reuse. */
    const struct queue *selected;    /* The queue that the open commit's last RECORD_SELECT named. */
    uint64_t selected_key;
    struct entry_base entry_base; /* Entries and ids are delta-encoded against these two. */
    int64_t id_base;
    struct journal_marks marks;
    int64_t bytes_sealed; /* A running total. */
    uint64_t synced;
    bool wants_sync, wants_commit;
    struct commit_task writers[COMMITS_IN_FLIGHT_MAX];
    struct commit_task *in_flight[COMMITS_IN_FLIGHT_MAX]; /* In order. Some may have ended. */
    unsigned in_flight_count;
    int64_t bytes_in_flight;
    uint32_t last_segment_written;
    unsigned commits_since_overlap;
    struct extent published_root; /* Of the newest synced checkpoint. Every commit's header repeats it. */

    /* Reads: see reads.c. */
    LIST_HEAD(, read_task) reads;
    STAILQ_HEAD(, disk_task) unstarted;
    struct read_task *lent_read; /* The cache points into its buffer until journal_release_read. */

    /* Maintenance. */
    enum maintenance maintenance;
    bool maintenance_waits;        /* It cannot go on until a read or a segment task has ended. */
    bool maintenance_out_of_room;  /* Its last reservation was refused outright. */
    uint64_t maintenance_sequence; /* The commit whose sync the checkpoint waits for. */
    size_t cursor_slot;            /* The cursor: the queue that maintenance has come to, */
    int64_t cursor_id;             /* and the next id in that queue. */
    struct pacing pacing;
    struct compaction compaction;
    struct checkpoint checkpoint;
    bool wants_checkpoint;
    /* It lapses if the disk gains room first. A checkpoint in its place could fill the disk again, for ever.
     */
    bool wants_survey;
    int64_t replay_cost;         /* The work that a restart would have to do, expressed in bytes of log. */
    int64_t freed_at_checkpoint; /* The value of model.freed_bytes when the last checkpoint began. */
    int64_t last_checkpoint_bytes, last_manifest_bytes;
    int64_t bytes_evicted;        /* Of index pages stored since the last checkpoint began. */
    int64_t dirtied_bytes_stored; /* The part of dirtied_bytes() that has been stored since. */
    int64_t live_index_bytes;     /* The size of all stored pages, counted along with segment.live. */
    struct survey survey;
    bool reclaiming; /* The compaction or checkpoint under way belongs to a round of reclaim.c. */
    struct entry scratch[PAGE_ENTRIES];
};

static inline struct journal *journal_of(struct storage *storage)
{
    return CONTAINER_OF(storage, struct journal, storage);
}

static inline uint64_t journal_tail(const struct journal *journal)
{
    return journal->open->header.position + journal->open->bytes.size;
}

static inline struct segment *segment_at(const struct journal *journal, size_t index)
{
    return deque_at(&journal->segments, index)->pointer;
}

/* journal.c */
struct journal *journal_create(struct disk *disk, const struct journal_options *options,
                               struct rulebook *book);
/* Counts and logs damage, and marks the segment so that its file is quarantined rather than reused. */
PRINTF_LIKE(3, 4) void report_damage(struct journal *journal, uint32_t number, const char *format, ...);

/* commit.c */
MUST_CHECK bool commit_begin(struct journal *journal, uint64_t position, uint64_t sequence);
/* Queues the open commit for writing, unless it is empty, and opens the next at the start of a segment. */
void commit_move_to(struct journal *journal, uint32_t segment);
void commit_close(struct journal *journal);
/* The extent's bytes, if they are in a commit that may not have been written yet. */
const char *commit_peek(const struct journal *journal, struct extent extent);
/* Whether a commit task could be started now. */
bool commit_may_start(const struct journal *journal);
void commit_done(struct journal *journal, struct commit_task *task);
void commits_free(struct journal *journal);

/* commit_task.c */
void commit_task_work(struct disk_task *base);
void commit_task_close(struct commit_task *task);

/* prewrite.c */
enum blocks blocks_at_tail(const struct journal *journal);
int64_t prewrite_chunk(const struct journal *journal, const struct segment *spare, int64_t done);
/* The spare that should be prewritten now, or NULL. */
struct segment *segment_to_prewrite(const struct journal *journal);

/* records.c */
void records_attach(struct storage *storage);
/* Appends the bytes `copies` times in a row, and returns where the first copy is. */
uint64_t append_blob(struct journal *journal, struct slice bytes, size_t copies);
/* Appends an index page or a part of a checkpoint. Losing one would lose many messages, so it is stored
 * twice. */
struct extent append_twice(struct journal *journal, struct slice bytes);
void write_select(struct buffer *out, const struct queue *queue);
void write_description(struct buffer *out, const struct queue *queue);
void write_configuration(struct buffer *out, const struct queue *queue);
void write_key(struct buffer *out, const struct dedupe_key *key);
void write_balances(struct buffer *out, const struct list_balances *balances);
void write_flush(struct buffer *out, const struct long_flush *flush);
void write_schedules(struct buffer *out, const struct queue *queue);
void write_redrives(struct buffer *out, const struct queue *queue);
void write_server(struct buffer *out, const struct model *model, int64_t next_id);
/* The queue's groups' own rules, and what has been spent of its rates. */
void write_scheduling(struct buffer *out, const struct queue *queue);
void write_extent(struct buffer *out, struct extent extent);

/* replay.c */
struct extent read_extent(struct wire *in);
/* Ends a long flush while replaying, and logs nothing. False if a page cannot be read. */
bool flush_remaining_queues(struct journal *journal, struct step *step);
/* Applies records to the model. `position` is where they lie in the log, or 0 for a checkpoint's manifest. */
MUST_CHECK bool replay_records(struct journal *journal, struct slice records, uint64_t position,
                               struct error *error);

/* segments.c */
struct segment *segment_find(const struct journal *journal, uint32_t number);
struct segment *segment_add(struct journal *journal, uint32_t number, int64_t size);
/* Retires the segments that are numbered below `before` and have no live bytes. */
void segments_retire(struct journal *journal, uint32_t before);
/* The readable segments that are numbered below `before`, emptiest first. The caller frees the array. */
struct segment **segments_by_live_bytes(const struct journal *journal, uint32_t before, size_t *count);
/* Makes the first spare the active segment. If it is too small for this many bytes, has it grown first. */
enum room segments_advance(struct journal *journal, int64_t bytes);
/* Asks for the active segment to be made this long. */
enum room segments_grow_active(struct journal *journal, int64_t size);
struct disk_task *segment_task_next(struct journal *journal);
/* After a commit: has a prewrite that is under way keep up with the log. */
void segment_task_keep_pace(struct journal *journal);
void segment_task_done(struct journal *journal);
/* Blocks. Runs a segment task on the caller's thread, at startup. */
int segment_task_run_now(struct journal *journal, enum segment_action action, struct segment *segment);

/* room.c */
void room_attach(struct storage *storage);
/* The bytes at the end of each segment that are never reserved. They absorb estimates that prove too low,
 * and the small records that are written with no reservation. */
int64_t room_slack(const struct journal *journal);
/* The headroom, in spares, that a write for this purpose must leave. */
size_t spares_to_keep(const struct journal *journal, enum purpose purpose);
int64_t room_in_active(const struct journal *journal);
/* The room that would be left after appending this many bytes in one piece. */
int64_t room_after(const struct journal *journal, int64_t bytes);
/* Whether these bytes can be written without touching the headroom, or delaying a round of reclaim.c. */
bool has_room_outside_headroom(const struct journal *journal, int64_t bytes);
/* Whether no new segment can be allocated, and only headroom is left. Puts are then refused. */
bool disk_is_full(const struct journal *journal);
/* Records whether allocating a segment failed, and logs when the disk becomes full or has room again. */
void room_note_allocation(struct journal *journal, bool failed);
/* Reserves room for maintenance. On a refusal it sets journal.maintenance_waits and returns false. */
bool try_reserve_for_maintenance(struct journal *journal, size_t bytes);

/* maintenance.c */
/* Enters a state that goes through the queues, with the cursor at the first. */
void maintenance_begin(struct journal *journal, enum maintenance maintenance);
bool maintenance_can_step(const struct journal *journal);
/* Updates the pacing, and runs one step if it can. Never call it in a transaction. */
void maintenance_run(struct journal *journal);
/* While puts are throttled: whether one of this size may go ahead. */
bool throttle_allows(const struct journal *journal, size_t bytes);

static inline void maintenance_charge(struct journal *journal, int64_t work)
{
    journal->pacing.step_work += work;
}

/* Whether the running step may go on. */
static inline bool maintenance_has_budget(const struct journal *journal)
{
    return journal->pacing.step_work < journal->pacing.step_budget && !journal->model->failed;
}

/* The work of packing or unpacking the page. */
static inline int64_t entries_cost(const struct page *page)
{
    return ENTRY_COST * count_in(&page->counts, STATES_ALL);
}

static inline bool cursor_is_at_end(const struct journal *journal)
{
    return journal->cursor_slot == journal->model->slots.size;
}

/* The next page of the cursor's queue, or NULL if it has no more. */
struct page *cursor_page(const struct journal *journal);
/* These two move the cursor on, and charge the step for the visit. */
void cursor_pass_page(struct journal *journal, const struct page *page);
void cursor_pass_queue(struct journal *journal);
/* Moves the cursor past the next page of any queue, and returns that page with its `usage` current. NULL
 * at the end, or when the step has no budget left. It calls `visit_keys` once for each queue that it
 * leaves. */
struct page *cursor_take_page(struct journal *journal, void (*visit_keys)(struct journal *, struct queue *));

/* reclaim.c */
/* Call it only while maintenance is idle. Begins a survey, which leads to a round if one would free
 * enough. Returns false, and begins nothing, if the last survey found no such round and still applies.
 * `urgent` means that a request is about to be refused. */
bool survey_try_begin(struct journal *journal, bool urgent);
void survey_step(struct journal *journal);

/* segment_files.c */
void segment_task_work(struct disk_task *base);

/* reads.c */
void reads_attach(struct storage *storage);
/* Blocks. Reads a checkpoint's part, from its second copy if need be. */
enum read_result read_stored_twice(struct journal *journal, struct extent extent, char *into);
/* Reports the pieces that could not be read, or were read from their second copies. */
void read_report_errors(struct journal *journal, const struct read_task *task);
/* Queues a read for journal_next_task. NULL when out of memory. */
struct read_task *read_start(struct journal *journal, const struct read_item *item, size_t count);
/* Queues a read of nothing. Its end makes the owner try again whatever waits for room. */
void read_start_empty(struct journal *journal);
/* Blocks. Call journal_release_read once the page has been used. A page that proves lost is left empty. */
bool open_page_now(struct journal *journal, struct page *page);
void read_done(struct journal *journal, struct read_task *task);
void read_free(struct journal *journal, struct read_task *task);

/* checkpoint.c */
bool store_page(struct storage *storage, struct page *page);
/* About how many bytes the next checkpoint will write. */
int64_t checkpoint_estimate(const struct journal *journal);
/* The same, supposing that every delay and lease ends first, which dirties their pages. */
int64_t checkpoint_estimate_after_timers(const struct journal *journal);
/* About the size of one copy of the manifest. */
int64_t manifest_estimate(const struct model *model);
/* Corrects the estimates, given the measured size of the index pages that are not stored. */
void checkpoint_correct_estimate(struct journal *journal, int64_t unstored);
/* The replay cost, or the number of freed bytes, at which a checkpoint is due. */
int64_t checkpoint_interval(const struct journal *journal);
bool checkpoint_is_due(const struct journal *journal);
void checkpoint_step(struct journal *journal);
void checkpoint_synced(struct journal *journal);
void live_bytes_reset(struct journal *journal);
void live_bytes_add_page(struct journal *journal, const struct page *page);

/* keys.c */
/* Stores the queue's new chunks of dedupe keys. False if it ran out of budget or of room. */
bool keys_save(struct journal *journal, struct queue *queue);
/* Adds the queue's keys to a manifest, and counts their segments as live. */
void keys_write(struct journal *journal, struct buffer *out, struct queue *queue);
void live_bytes_add_keys(struct journal *journal, struct queue *queue);
/* Has the next checkpoint store again the queue's chunks that lie in compaction's victims. */
void keys_leave_victims(struct journal *journal, struct queue *queue);
/* Blocks. False if the chunk cannot be read now; one that is damaged is reported and passed over. */
bool keys_load(struct journal *journal, struct queue *queue, struct extent extent);

/* compaction.c */
/* The most bytes that one pass of compaction should copy. */
int64_t compaction_pass_limit(const struct journal *journal);
/* Call it after a checkpoint. Begins a pass if enough of the segments below `before` are mostly dead. */
void compaction_begin_if_worthwhile(struct journal *journal, uint32_t before);
/* Begins a pass over the segments that the caller has marked as victims. */
void compaction_begin(struct journal *journal);
void compaction_step(struct journal *journal);

/* recovery.c */
struct recovered {
    uint64_t begin;              /* The position where the replay began. */
    uint64_t end, next_sequence; /* Where the log goes on. */
    uint64_t unsynced;           /* From here to `end`, the page cache may hold more than the disk. */
    uint64_t stale_end;          /* From `end` to here lie commits that followed a torn one. */
};

/* Rebuilds the model and writes nothing. An empty folder gives an `end` of 0. */
MUST_CHECK bool recover(struct journal *journal, struct recovered *recovered, struct error *error);
/* Sets the error and returns false. */
bool fail_for_missing_segment(const struct journal *journal, uint32_t number, struct error *error);
/* Blocks. Reads the first `most` bytes of a segment, or all if it is shorter. */
MUST_CHECK bool segment_read(struct journal *journal, const struct segment *segment, int64_t most,
                             struct buffer *into, struct error *error);

#endif
