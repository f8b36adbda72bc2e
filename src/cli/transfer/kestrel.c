/* kestrel.c: finds the queues in a folder of Kestrel's journals. A queue's files are QUEUE.STAMP in rising
 * order, and then QUEUE. A file QUEUE.STAMP.pack stands in for all with that stamp or a lower one. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "cli/transfer/kestrel_replay.h"
#include "queue/op.h"

struct journal_file {
    struct kestrel_file file;
    const char *queue;
    int64_t stamp;
    bool is_pack;
};

struct folder_scan {
    DIR *folder;
    struct arena names;
    struct buffer found; /* Of struct journal_file. */
};

static bool read_name(struct slice name, struct slice *queue, struct journal_file *journal)
{
    struct slice rest = name;
    *queue = slice_cut(&rest, '.');
    journal->stamp = INT64_MAX;
    if (queue->size == name.size) return true;
    struct slice stamp = slice_cut(&rest, '.');
    journal->is_pack = slice_equal(rest, SLICE("pack"));
    return queue->size && (journal->is_pack || queue->size + 1 + stamp.size == name.size) &&
           slice_to_int(stamp, &journal->stamp) && journal->stamp >= 0 && journal->stamp < INT64_MAX;
}

static const char *keep(struct arena *arena, struct slice text)
{
    char *copy = arena_alloc(arena, text.size + 1);
    if (copy) *(char *)mempcpy(copy, text.data, text.size) = '\0';
    return copy;
}

static bool scan_file(struct folder_scan *scan, const char *name, struct sink *sink, struct error *error)
{
    struct stat file;
    if (strstr(name, "~~")) return true; /* Kestrel's temporary files. */
    if (fstatat(dirfd(scan->folder), name, &file, 0) != 0)
        return error_set_errno(error, errno, "cannot read %s", name);
    if (!S_ISREG(file.st_mode)) return true;
    struct journal_file journal = {.file.size = file.st_size};
    struct slice queue;
    bool is_journal = read_name(slice_of(name), &queue, &journal);
    if (!is_journal || !queue_name_valid(queue)) {
        sink_warn(sink, is_journal, "passing over %s: %s", name,
                  is_journal ? QUEUE_NAME_RULE : "no journal has such a name");
        return true;
    }
    journal.file.name = keep(&scan->names, slice_of(name));
    journal.queue = keep(&scan->names, queue);
    buffer_add(&scan->found, (struct slice){(const char *)&journal, sizeof journal});
    return (journal.file.name && journal.queue && !scan->found.failed) || error_set(error, "out of memory");
}

static bool scan_folder(struct folder_scan *scan, const char *path, struct sink *sink, struct error *error)
{
    for (struct dirent *entry; (errno = 0, entry = readdir(scan->folder));)
        if (!scan_file(scan, entry->d_name, sink, error)) return false;
    if (errno) return error_set_errno(error, errno, "cannot read %s", path);
    return scan->found.size ||
           error_set(error, "%s holds no journal: name the folder that is Kestrel's queuePath", path);
}

static int in_replay_order(const void *left, const void *right)
{
    const struct journal_file *a = left, *b = right;
    int order = strcmp(a->queue, b->queue);
    if (order) return order;
    return a->stamp != b->stamp ? (a->stamp > b->stamp) - (a->stamp < b->stamp) : a->is_pack - b->is_pack;
}

/* Moves the files that count to the front, and returns how many they are. */
static size_t drop_packed_files(struct journal_file *journals, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        while (journals[i].is_pack && kept && strcmp(journals[kept - 1].queue, journals[i].queue) == 0)
            kept--;
        journals[kept++] = journals[i];
    }
    return kept;
}

static bool configure(struct sink *sink, const char *queue, json_t *change, struct error *error)
{
    sink->position = 1;
    bool done = change ? sink->configure(sink, queue, change, error) : error_set(error, "out of memory");
    json_decref(change);
    return done;
}

/* In Kestrel a queue `a+b` gets a copy of each put to `a`. That starts once `a` has been filled. */
static bool subscribe_children(const struct journal_file *journals, size_t count, struct sink *sink,
                               struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        const char *queue = journals[i].queue;
        size_t parent_size = strcspn(queue, "+");
        if (!parent_size || !queue[parent_size] || (i && strcmp(queue, journals[i - 1].queue) == 0)) continue;
        if (!configure(sink, queue, json_pack("{s{ss%}}", "settings", "subscribe_to", queue, parent_size),
                       error))
            return false;
    }
    return true;
}

static bool import_queues(struct folder_scan *scan, struct sink *sink, struct error *error)
{
    struct journal_file *journals = (struct journal_file *)(void *)scan->found.data;
    size_t count = scan->found.size / sizeof *journals;
    qsort(journals, count, sizeof *journals, in_replay_order);
    count = drop_packed_files(journals, count);
    struct kestrel_file *files = arena_alloc(&scan->names, count * sizeof *files);
    if (!files) return error_set(error, "out of memory");
    sink->progress = progress_start("Importing", PROGRESS_BYTES, 0);
    for (size_t i = 0; i < count; i++) {
        files[i] = journals[i].file;
        sink->progress.total += 2 * files[i].size;
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *queue = journals[first].queue;
        while (end < count && strcmp(journals[end].queue, queue) == 0) end++;
        if (!configure(sink, queue, json_object(), error) ||
            !kestrel_replay(queue, dirfd(scan->folder), files + first, end - first, sink, error))
            return false;
    }
    return subscribe_children(journals, count, sink, error);
}

bool kestrel_import(const char *where, struct sink *sink, struct error *error)
{
    struct folder_scan scan = {.folder = opendir(where)};
    if (!scan.folder) return error_set_errno(error, errno, "cannot open the folder %s", where);
    sink->unit = "item";
    bool done = scan_folder(&scan, where, sink, error) && import_queues(&scan, sink, error);
    buffer_free(&scan.found);
    arena_free(&scan.names);
    closedir(scan.folder);
    return done;
}
