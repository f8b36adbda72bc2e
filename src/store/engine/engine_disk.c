/* engine_disk.c: the journal's file calls, as changes to the list of segments and to their keys.
 * A handle is the segment's number, and 0 for the one that has no name yet. All segments have the same
 * header, so the catalog has it once: opening a journal then costs no more for a long backlog. */
#include "store/engine/engine_disk.h"

#include <errno.h>
#include <stdlib.h>

#include "base/search.h"

enum {
    TAG_STRIDE = 27, /* Visits every tag, and keeps neighbours far apart. */
    LONGEST_STRING = 512 << 20,
};

static int64_t number_at(const void *disk, size_t index)
{
    return segment_key_at(disk, index)->number;
}

static size_t index_of(const struct engine_disk *disk, uint32_t number)
{
    return search_first(disk, 0, disk->segments.size, number, number_at);
}

struct segment_key *segment_key_find(const struct engine_disk *disk, uint32_t number)
{
    size_t at = index_of(disk, number);
    return at < disk->segments.size && number_at(disk, at) == number ? segment_key_at(disk, at) : NULL;
}

struct segment_key *segment_key_add(struct engine_disk *disk, struct segment_key segment)
{
    struct segment_key *copy = malloc(sizeof *copy);
    if (copy) *copy = segment;
    pthread_mutex_lock(&disk->lock);
    bool added =
        copy && deque_insert(&disk->segments, index_of(disk, segment.number), (union item){.pointer = copy});
    pthread_mutex_unlock(&disk->lock);
    if (added) return copy;
    free(copy);
    engine_disk_fail(disk, "out of memory");
    return NULL;
}

static void segment_key_drop(struct engine_disk *disk, struct segment_key *segment)
{
    pthread_mutex_lock(&disk->lock);
    deque_remove(&disk->segments, index_of(disk, segment->number), 1);
    pthread_mutex_unlock(&disk->lock);
    buffer_free(&segment->retained);
    free(segment);
}

void engine_disk_forget(struct disk *base)
{
    struct engine_disk *disk = disk_of(base);
    while (disk->segments.size) segment_key_drop(disk, segment_key_at(disk, 0));
    deque_free(&disk->segments);
    free(disk->blocks);
    disk->blocks = NULL;
}

struct word segment_key_name(const struct engine_disk *disk, const struct segment_key *segment)
{
    return word_of("%s:{%u}:segment:%u:%lld.%lld", disk->engine->url->prefix, tag_text(segment->tag),
                   disk->partition, (long long)segment->epoch, (long long)segment->serial);
}

struct segment_key segment_key_copy(struct engine_disk *disk, uint32_t number)
{
    pthread_mutex_lock(&disk->lock);
    const struct segment_key *segment = segment_key_find(disk, number);
    struct segment_key copy = segment ? *segment : (struct segment_key){0};
    pthread_mutex_unlock(&disk->lock);
    return copy;
}

static int disk_list(struct disk *base, void (*found)(void *context, const char *name, int64_t size),
                     void *context)
{
    struct engine_disk *disk = disk_of(base);
    for (size_t at = 0; at < disk->segments.size; at++)
        found(context, segment_name(segment_key_at(disk, at)->number).text, segment_key_at(disk, at)->size);
    return 0;
}

static int disk_open(struct disk *base, const char *name, enum disk_mode mode)
{
    (void)base, (void)mode;
    return (int)segment_number(name);
}

static void disk_close(struct disk *base, int file)
{
    (void)base, (void)file;
}

/* Keeps a copy of what has been acknowledged, from which a failover's losses can be repaired. */
static void retain(struct engine_disk *disk, struct segment_key *segment, struct slice bytes, int64_t offset)
{
    pthread_mutex_lock(&disk->lock);
    struct buffer *retained = &segment->retained;
    if (retained->size == 0) {
        struct segment_key *older = segment_key_find(disk, segment->number - 2);
        if (older) {
            *retained = older->retained;
            older->retained = (struct buffer){0};
        }
        if (retained->capacity > 4 * (size_t)segment->size) buffer_free(retained);
        retained->size = 0;
        buffer_reserve(retained, (size_t)segment->size);
        buffer_add(retained, (struct slice){disk->header, SEGMENT_HEADER_SIZE});
    }
    retained->size = MIN(retained->size, (size_t)offset);
    buffer_add(retained, bytes);
    segment->length = offset + (int64_t)bytes.size;
    if (retained->failed) buffer_free(retained);
    pthread_mutex_unlock(&disk->lock);
    if (retained->size == 0) engine_disk_fail(disk, "out of memory");
    disk->end = position_at(segment->number, (uint64_t)segment->length);
}

static int disk_write(struct disk *base, int file, struct slice bytes, int64_t offset)
{
    struct engine_disk *disk = disk_of(base);
    int64_t began = (int64_t)saker_now_ms(disk->runtime);
    pthread_mutex_lock(&disk->writing);
    struct segment_key *segment = segment_key_find(disk, (uint32_t)file);
    pthread_mutex_lock(&disk->lock);
    if (offset == 0) {
        memcpy(disk->header, bytes.data, SEGMENT_HEADER_SIZE);
        disk->catalog_changed = true;
    }
    if (segment && offset + (int64_t)bytes.size > segment->size) {
        segment->size = offset + (int64_t)bytes.size;
        disk->catalog_changed = true;
    }
    pthread_mutex_unlock(&disk->lock);
    if (segment && offset > segment->length)
        engine_disk_fail(disk, "a segment does not hold what saker wrote");
    if (offset && bytes.size && segment && fenced_save_catalog(disk) &&
        fenced_append(disk, segment, bytes, offset)) {
        retain(disk, segment, bytes, offset);
        disk->leased_until = began + LEASE_MS;
    }
    pthread_mutex_unlock(&disk->writing);
    return offset && (disk->failed || !segment) ? -EIO : 0;
}

/* Asks the tag's server whether it has memory for this many bytes, on top of what is allocated to the spare
 * segments and not yet written. Redis over-allocates a string that is appended to: by up to a quarter, or for
 * a short one up to double. */
static bool ask_for_room(struct engine_disk *disk, unsigned tag, int64_t bytes)
{
    struct error error;
    SCOPED_REPLY info = ENGINE_CALL(disk->engine, tag, ENGINE_READ, &error, SLICE("INFO"), SLICE("memory"));
    if (!info) return !engine_disk_fail(disk, error.text); /* The next sync reports that. */
    pthread_mutex_lock(&disk->lock);
    for (size_t at = disk->segments.size; at-- > 0;) {
        const struct segment_key *segment = segment_key_at(disk, at);
        bytes += segment->size - segment->length;
        if (segment->length != SEGMENT_HEADER_SIZE) break;
    }
    pthread_mutex_unlock(&disk->lock);
    int64_t limit = disk->ignores_limit ? 0 : info_number(info, "maxmemory");
    int64_t used = info_number(info, "used_memory") - info_number(info, "mem_not_counted_for_evict");
    return limit == 0 ||
           used + bytes + (disk->unfinished.size < LARGEST_SEGMENT ? bytes : bytes / 4) <= limit;
}

/* Chooses a segment's shard. Normally segments go round-robin to the shards that have room. But if writes are
 * not waited for, a power cut can lose a different end of the log on each shard, and perhaps every
 * checkpoint. In that case a journal fills one shard before it uses the next. */
static bool place(struct engine_disk *disk, struct segment_key *segment)
{
    const struct engine *engine = disk->engine;
    bool spreads = engine->is_cluster && engine->sync == ENGINE_SYNC_ALWAYS && engine->url->replicas != 0;
    unsigned first = spreads ? disk->unfinished.tag + TAG_STRIDE : disk->tag;
    for (unsigned attempt = 0; attempt < (engine->is_cluster ? SHARD_TAGS : 1); attempt++) {
        unsigned tag = (first + attempt * TAG_STRIDE) % SHARD_TAGS;
        if (!ask_for_room(disk, tag, segment->size)) continue;
        disk->unfinished.tag = segment->tag = tag;
        return true;
    }
    return false;
}

static int disk_allocate(struct disk *base, int file, int64_t size)
{
    struct engine_disk *disk = disk_of(base);
    if (size > LONGEST_STRING) return -EFBIG;
    if (file == 0) {
        disk->unfinished.size = size;
        return place(disk, &disk->unfinished) || disk->segments.size == 0 ? 0 : -ENOSPC;
    }
    struct segment_key copy = segment_key_copy(disk, (uint32_t)file);
    if (!ask_for_room(disk, copy.tag, size - copy.size)) return -ENOSPC;
    pthread_mutex_lock(&disk->lock);
    struct segment_key *segment = segment_key_find(disk, (uint32_t)file);
    if (segment) segment->size = MAX(segment->size, size);
    disk->catalog_changed = true;
    pthread_mutex_unlock(&disk->lock);
    return 0;
}

static int disk_sync(struct disk *base, int file)
{
    (void)base, (void)file;
    return 0;
}

/* disk_remove and disk_rename always return 0, and disk_sync_folder reports their failure. The journal would
 * otherwise take it for a full disk. */

static int disk_remove(struct disk *base, const char *name)
{
    struct engine_disk *disk = disk_of(base);
    pthread_mutex_lock(&disk->writing);
    struct segment_key *segment = segment_key_find(disk, segment_number(name));
    if (segment) {
        fenced_remove(disk, segment);
        segment_key_drop(disk, segment);
        disk->catalog_changed = true; /* Until the next write, it lists a dead segment that reads as empty. */
    }
    pthread_mutex_unlock(&disk->writing);
    return 0;
}

/* A recycled segment gets a new, empty key, and keeps only its allocated size. A segment that is set aside as
 * damaged is removed. */
static int disk_rename(struct disk *base, const char *from, const char *to)
{
    struct engine_disk *disk = disk_of(base);
    bool is_recycled = segment_number(from) && segment_number(to);
    struct segment_key old = is_recycled ? segment_key_copy(disk, segment_number(from)) : disk->unfinished;
    struct segment_key segment = {
        .number = segment_number(to), .tag = old.tag, .size = old.size, .length = SEGMENT_HEADER_SIZE};
    disk_remove(base, from);
    if (!segment.number) return 0;
    if (is_recycled && disk->engine->is_cluster) place(disk, &segment);
    pthread_mutex_lock(&disk->writing);
    segment.epoch = disk->epoch;
    segment.serial = ++disk->serial;
    if (fenced_create(disk, &segment)) segment_key_add(disk, segment);
    disk->catalog_changed = true;
    fenced_save_catalog(disk);
    pthread_mutex_unlock(&disk->writing);
    return 0;
}

static int disk_sync_folder(struct disk *base)
{
    return disk_of(base)->failed ? -EIO : 0;
}

static int disk_exclude_readers(struct disk *base, bool take)
{
    (void)base, (void)take;
    return 0;
}

static bool disk_is_leased(struct disk *base)
{
    return (int64_t)saker_now_ms(disk_of(base)->runtime) < disk_of(base)->leased_until;
}

static int64_t disk_clock_ns(struct disk *base)
{
    return (int64_t)saker_now_ns(CONTAINER_OF(base, struct engine_disk, disk)->runtime);
}

static int64_t disk_wall_clock(struct disk *base)
{
    return (int64_t)saker_now_ms(disk_of(base)->runtime) + disk_of(base)->clock_skew;
}

static uint32_t disk_take_loss(struct disk *base)
{
    struct engine_disk *disk = disk_of(base);
    return disk->loss && !disk->failed ? atomic_exchange(&disk->loss, 0) : 0;
}

void engine_disk_init(struct engine_disk *disk, struct engine *engine, saker_runtime *runtime,
                      unsigned partition, uint64_t node)
{
    unsigned tag = partition * TAG_STRIDE % SHARD_TAGS;
    *disk = (struct engine_disk){
        .disk = {.name = disk->catalog.text,
                 .list = disk_list,
                 .open = disk_open,
                 .close = disk_close,
                 .read = engine_disk_read,
                 .read_cached = engine_disk_read_cached,
                 .write = disk_write,
                 .allocate = disk_allocate,
                 .sync = disk_sync,
                 .rename = disk_rename,
                 .remove = disk_remove,
                 .sync_folder = disk_sync_folder,
                 .exclude_readers = disk_exclude_readers,
                 .destroy = engine_disk_forget,
                 .clock_ns = disk_clock_ns,
                 .is_remote = true,
                 .is_leased = disk_is_leased,
                 .wall_clock = disk_wall_clock,
                 .take_loss = disk_take_loss},
        .engine = engine,
        .runtime = runtime,
        .partition = partition,
        .tag = tag,
        .node = node,
        .catalog = word_of("%s:{%u}:journal:%u", engine->url->prefix, tag_text(tag), partition),
        .writing = PTHREAD_MUTEX_INITIALIZER,
        .unfinished.tag = tag,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .failed = true};
}
