/* internal.h: the journal's state, and what its files offer one another. */
#ifndef JOURNAL_INTERNAL_H
#define JOURNAL_INTERNAL_H

#include "journal/format.h"
#include "journal/inspect.h"
#include "journal/journal.h"
#include "queue/index.h"

struct segment {
    uint32_t number;
    int64_t size;
    int64_t live;        /* What the last checkpoint found still needed in it. */
    int64_t index_bytes; /* Of the pages that point into it, which compacting it would change. */
    bool written;        /* All its blocks have been written before, so a sync there changes no metadata. */
    bool has_header, damaged;
    bool has_old_header;     /* It names an earlier format. */
    bool victim, unreadable; /* To compaction. */
};

struct commit {
    STAILQ_ENTRY(commit) link;
    struct commit_header header;
    struct buffer bytes;
};

STAILQ_HEAD(commit_list, commit);

/* There is one. Between runs it remembers the file that it writes to. */
struct commit_task {
    struct disk_task base;
    struct commit_list commits;
    size_t bytes;
    struct disk *disk;
    uint64_t seed;
    int file;
    uint32_t file_number;
    uint64_t written, synced;
    int64_t sync_count, next_id;
    bool running, failed;
    struct error error;
};

/* Beside commits, each piece is synced by itself, so that none of them queues behind more than that. */
enum { PREWRITE_PIECE = 64 << 10 };

enum segment_action {
    SEGMENT_CREATE,
    SEGMENT_GROW,   /* A spare, for one large request. */
    SEGMENT_EXTEND, /* The active segment, for a transaction that has outgrown it. */
    SEGMENT_UPGRADE,
    SEGMENT_PREWRITE,
    SEGMENT_RECYCLE,
    SEGMENT_REMOVE,
    SEGMENT_SET_ASIDE,
    SEGMENT_TRIM
};

/* There is one. */
struct segment_task {
    struct disk_task base;
    struct disk *disk;
    uint64_t seed;
    enum segment_action action;
    struct segment *segment;
    uint32_t old_number, number;
    int64_t size; /* As it is to be. */
    bool running;
    bool alone;         /* At start, with no commit to hold up. */
    _Atomic bool hurry; /* The log needs the segment now, written through or not. */
    bool fatal;
    int status;
};

struct read_task {
    struct disk_task base;
    LIST_ENTRY(read_task) all;
    struct disk *disk;
    uint64_t queue_key;
    bool relocates;
    int error; /* Of a piece that failed. */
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
    MAINTENANCE_SNAPSHOT,
    MAINTENANCE_SYNC_ROOT, /* The checkpoint is appended. */
    MAINTENANCE_PUBLISH,   /* It is synced, and commits name it. */
    MAINTENANCE_CONFIRM,   /* One such commit is synced. With two, losing either still leaves it named. */
    MAINTENANCE_COMPACT,
};

struct checkpoint {
    uint64_t begin;
    struct buffer stream; /* Records not yet cut into parts. */
    size_t stream_sent;
    struct buffer root;
    struct extent root_extent;
    int64_t cost, listing_cost; /* Bytes written: in all, and for the stream alone. */
    int64_t churn;              /* As it began. */
};

/* What reclaim.c last found, and under what conditions. */
struct survey {
    int64_t checkpoint_bytes; /* The most that one would write. */
    int64_t page_bytes;       /* Of that, for changed pages. */
    uint64_t records;
    int64_t prospects;
    bool urgent;
};

struct journal {
    struct storage storage;
    struct model *model;
    struct disk *disk;
    struct journal_options options;
    struct inspection *inspection; /* Set when it is open only to be read. */
    bool failed, closing;
    struct error error;

    struct deque segments; /* By number: the filled ones, the active one, then the spares. */
    struct segment *active;
    size_t spares;
    bool wants_spare;    /* Some work waits for one. It must come even if the reserve has shrunk since. */
    uint64_t free_until; /* Anything may be appended up to this position; 0 when that needs thought. */
    bool in_transaction;
    size_t promised;      /* To the transaction. */
    int64_t extend_to;    /* The size that the transaction needs the active segment to have, or 0. */
    struct deque retired; /* No longer needed, and not yet recycled or removed. */
    struct segment_task segment_task;
    bool full; /* The last try at a new segment failed. */
    int full_because;
    bool held_up;                      /* So did the last try at retiring one. */
    int64_t size_wanted, size_refused; /* Of a segment for one large request. */
    int64_t lent_down_to; /* Changes may use the reserve while the room beyond a checkpoint is above this. */
    int64_t typical_commit;

    struct commit *open;
    struct commit_list sealed, pool;
    const struct queue *selected;
    uint64_t selected_key;
    struct entry_base base;
    int64_t id_base;
    struct journal_marks marks;
    uint64_t synced;
    bool wants_sync, wants_commit;
    struct commit_task writer;
    struct extent published;

    LIST_HEAD(, read_task) reads;
    STAILQ_HEAD(, disk_task) unstarted;
    struct read_task *lent; /* Its bytes are lent to the cache. */

    enum maintenance maintenance;
    bool maintenance_waits; /* For a task to end. */
    bool maintenance_starved;
    uint64_t maintenance_sequence;
    size_t slot;        /* The queue that it has come to, */
    int64_t next_id;    /* and the place in it. */
    bool page_was_read; /* The page that compaction has pinned. */
    int64_t pass_bytes; /* Copied by this compaction. */
    struct checkpoint checkpoint;
    int64_t replay_cost; /* What a restart would replay, in bytes and their equivalent. */
    int64_t freed_at_checkpoint, checkpoint_cost, listing_cost;
    int64_t churn_stored;     /* How much of the index's churn is on disk. */
    int64_t live_index_bytes; /* Of all stored pages, counted along with the segments' live bytes. */
    struct survey survey;
    bool reclaiming; /* The compaction or checkpoint under way is part of a round of reclaim.c. */
    bool wants_checkpoint, relocating;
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
/* Counts and logs damage, and keeps the segment's file. */
PRINTF_LIKE(3, 4) void report_damage(struct journal *journal, uint32_t number, const char *format, ...);

/* commit.c */
MUST_CHECK bool commit_begin(struct journal *journal, uint64_t position, uint64_t sequence);
/* Queues the open commit for writing, unless it is empty, and opens the next at the start of a segment. */
void commit_move_to(struct journal *journal, uint32_t segment);
void commit_close(struct journal *journal);
/* The extent's bytes, if they are in a commit that may not have been written yet. */
const char *commit_peek(const struct journal *journal, struct extent extent);
void commit_done(struct journal *journal);
void commits_free(struct journal *journal);

/* records.c */
void records_attach(struct storage *storage);
/* Appends the bytes `copies` times in a row, and returns where the first copy is. */
uint64_t append_blob(struct journal *journal, struct slice bytes, size_t copies);
/* For an index page or a checkpoint's part. These stand for many messages, so they are stored twice. */
struct extent append_twice(struct journal *journal, struct slice bytes);
void write_select(struct buffer *out, const struct queue *queue);
void write_description(struct buffer *out, const struct queue *queue);
void write_configuration(struct buffer *out, const struct queue *queue);
void write_key(struct buffer *out, const struct dedupe_key *key);
void write_server(struct buffer *out, const struct model *model, int64_t next_id);
void write_extent(struct buffer *out, struct extent extent);

/* replay.c */
struct extent read_extent(struct wire *in);
/* Applies records that lie at `position`, or a checkpoint's when that is 0. */
MUST_CHECK bool replay_records(struct journal *journal, struct slice records, uint64_t position,
                               struct error *error);

/* segments.c */
struct segment *segment_find(const struct journal *journal, uint32_t number);
struct segment *segment_add(struct journal *journal, uint32_t number, int64_t size);
/* Gives up the segments before this one that have nothing live. */
void segments_retire(struct journal *journal, uint32_t before);
/* Those before this one that can be read, emptiest first. The caller frees the array. */
struct segment **segments_by_live_bytes(const struct journal *journal, uint32_t before, size_t *count);
/* Goes on to the first spare, once that can take this many bytes. */
enum room segments_advance(struct journal *journal, int64_t bytes);
/* Asks for the active segment to be made this long. */
enum room segments_extend_active(struct journal *journal, int64_t size);
struct disk_task *segment_task_next(struct journal *journal);
void segment_task_done(struct journal *journal);
/* Runs one on the caller's thread, at start. */
int segment_task_run_now(struct journal *journal, enum segment_action action, struct segment *segment);

/* room.c */
void room_attach(struct storage *storage);
/* Left at the end of each segment: estimates are rough, and some small records are written without asking. */
int64_t room_slack(const struct journal *journal);
/* The spares that must be left after writing for this purpose. */
size_t spares_to_keep(const struct journal *journal, enum purpose purpose);
int64_t room_in_active(const struct journal *journal);
/* What could still be written without new space, after this many bytes in one piece. */
int64_t room_after(const struct journal *journal, int64_t bytes);
/* Whether the reserve for changes is whole, and maintenance has no claim on the rest. */
bool room_is_free(const struct journal *journal, int64_t bytes);
/* No more space can be had, and there is no spare for puts. */
bool room_is_tight(const struct journal *journal);
/* Also tells the operator, once each way, whether the disk is tight. */
void room_set_full(struct journal *journal, bool full);
/* As journal_reserve for maintenance, but notes that maintenance must wait. */
bool maintenance_room(struct journal *journal, size_t bytes);

/* reclaim.c */
/* While maintenance is idle. False if no round is worth it; either way, journal.survey is then current. */
bool reclaim_begin(struct journal *journal, bool urgent);

/* segment_files.c */
void segment_task_work(struct disk_task *base);

/* reads.c */
void reads_attach(struct storage *storage);
/* Blocks. Reads a checkpoint's part, from its second copy if need be. */
bool read_stored_twice(struct journal *journal, struct extent extent, char *into);
/* Reports the pieces that could not be read, or were read from their second copies. */
void read_report_trouble(struct journal *journal, const struct read_task *task);
struct read_task *read_start(struct journal *journal, const struct queue *queue, const struct read_item *item,
                             size_t count);
/* Blocks. Call journal_release_read once the page has been used. A page that proves lost is left empty. */
bool open_page_now(struct journal *journal, struct page *page);
void read_done(struct journal *journal, struct read_task *task);
void read_free(struct journal *journal, struct read_task *task);

/* checkpoint.c */
bool store_page(struct storage *storage, struct page *page);
/* About what the next one will write. */
int64_t checkpoint_estimate(const struct journal *journal);
/* Likewise, once the delays and leases have ended. */
int64_t checkpoint_forecast(const struct journal *journal);
/* Of that, one copy of the list of queues, pages and keys. */
int64_t listing_estimate(const struct model *model);
/* The pages that are not stored have been found to hold this many bytes. */
void checkpoint_correct_estimate(struct journal *journal, int64_t unstored);
/* The debt at which one is due. */
int64_t checkpoint_interval(const struct journal *journal);
bool checkpoint_is_due(const struct journal *journal);
void checkpoint_step(struct journal *journal);
void checkpoint_synced(struct journal *journal);
void forget_what_is_live(struct journal *journal);
void count_page_as_live(struct journal *journal, const struct page *page);

/* compaction.c */
/* The most that one pass should copy. */
int64_t compaction_allowance(const struct journal *journal);
/* After a checkpoint: begins a pass if enough of the segments before this one are sparse. */
void compaction_consider(struct journal *journal, uint32_t before);
/* Once the victims are marked. */
void compaction_begin(struct journal *journal);
void compaction_step(struct journal *journal);
void compaction_relocate(struct journal *journal, struct queue *queue, const struct read_task *task);

/* recovery.c */
struct recovered {
    uint64_t begin;              /* Of the replay. */
    uint64_t end, next_sequence; /* Where the log goes on. */
    uint64_t unsynced;           /* From here to `end`, the page cache may hold more than the disk. */
    uint64_t stale_end;          /* From `end` to here lie commits that followed a torn one. */
};

/* Rebuilds the model and writes nothing. An empty folder gives an `end` of 0. */
MUST_CHECK bool recover(struct journal *journal, struct recovered *recovered, struct error *error);
/* Returns false. */
bool segment_is_missing(const struct journal *journal, uint32_t number, struct error *error);
/* Up to `most` bytes of a segment. */
MUST_CHECK bool segment_read(struct journal *journal, const struct segment *segment, int64_t most,
                             struct buffer *into, struct error *error);

#endif
