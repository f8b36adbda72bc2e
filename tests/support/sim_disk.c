#include "support/sim_disk.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/scheduler.h"

struct sim_file {
    struct sim_file *next;
    struct buffer cached, durable;
    struct buffer writes; /* Unsynced: each a struct write, then its bytes. */
    int64_t failed_syncs;
    int calls_under_way; /* Writes and syncs. */
    bool is_written_direct;
};

struct write {
    size_t offset, size;
};

/* A creation has no `from`, and a removal no `to`. */
struct name_change {
    struct sim_name from, to;
};

static struct sim_disk *sim_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct sim_disk, disk);
}

static void extend(struct buffer *bytes, size_t size)
{
    if (size <= bytes->size) return;
    char *end = buffer_reserve(bytes, size - bytes->size);
    assert(end);
    memset(end, 0, size - bytes->size);
    bytes->size = size;
}

static void overwrite(struct buffer *bytes, size_t offset, const char *from, size_t size)
{
    extend(bytes, offset + size);
    if (size) memcpy(bytes->data + offset, from, size);
}

static bool next_write(struct slice *rest, struct write *write, const char **bytes)
{
    if (rest->size == 0) return false;
    memcpy(write, rest->data, sizeof *write);
    *bytes = rest->data + sizeof *write;
    *rest = slice_skip(*rest, sizeof *write + write->size);
    return true;
}

static void flush(struct sim_file *file)
{
    struct write write;
    const char *bytes;
    extend(&file->durable, file->cached.size);
    for (struct slice rest = buffer_slice(&file->writes); next_write(&rest, &write, &bytes);)
        overwrite(&file->durable, write.offset, bytes, write.size);
    file->writes.size = 0;
}

void sim_disk_end_step(struct sim_disk *sim)
{
    if (sim->deferred) flush(sim->deferred);
    sim->deferred = NULL;
}

bool sim_disk_is_dead(const struct sim_disk *sim)
{
    return sim->die_at && sim->calls >= sim->die_at;
}

/* Every call that would block a thread on a real disk comes through here. */
static bool fails(struct sim_disk *sim)
{
    assert(saker__current.self.id == 0 && "an actor has called the disk");
    sim_disk_end_step(sim);
    return ++sim->calls == sim->fail_at || sim_disk_is_dead(sim);
}

static struct sim_name *find_name(struct sim_name *names, const char *text)
{
    for (struct sim_name *name = names; name < names + SIM_FILES && name->text[0]; name++)
        if (name->file && strcmp(name->text, text) == 0) return name;
    return NULL;
}

static void apply_change(struct sim_name *names, const struct name_change *change)
{
    struct sim_name *from = find_name(names, change->from.text), *to = find_name(names, change->to.text);
    if (from && from->file == change->from.file) from->file = NULL;
    if (!change->to.file) return;
    if (!to)
        for (to = names; to->file; to++) assert(to < names + SIM_FILES - 1);
    /* The file has one name, whichever of its earlier renames were lost. */
    for (struct sim_name *name = names; name < names + SIM_FILES && name->text[0]; name++)
        if (name->file == change->to.file) name->file = NULL;
    *to = change->to;
}

static void change_name(struct sim_disk *sim, const char *from, const char *to, struct sim_file *file)
{
    struct name_change change = {.from.file = from ? file : NULL, .to.file = to ? file : NULL};
    snprintf(change.from.text, sizeof change.from.text, "%s", from ? from : "");
    snprintf(change.to.text, sizeof change.to.text, "%s", to ? to : "");
    apply_change(sim->names, &change);
    buffer_add(&sim->name_changes, (struct slice){(const char *)&change, sizeof change});
}

int64_t sim_disk_used(const struct sim_disk *sim)
{
    int64_t used = 0;
    for (const struct sim_name *name = sim->names; name < sim->names + SIM_FILES && name->text[0]; name++)
        if (name->file) used += (int64_t)name->file->cached.size;
    return used;
}

static bool has_space(struct sim_disk *sim, const struct sim_file *file, size_t size)
{
    return !sim->capacity || size <= file->cached.size ||
           sim_disk_used(sim) + (int64_t)(size - file->cached.size) <= sim->capacity;
}

static int sim_list(struct disk *disk, void (*found)(void *context, const char *name, int64_t size),
                    void *context)
{
    struct sim_disk *sim = sim_of(disk);
    if (fails(sim)) return -EIO;
    for (const struct sim_name *name = sim->names; name < sim->names + SIM_FILES; name++)
        if (name->file) found(context, name->text, (int64_t)name->file->cached.size);
    return 0;
}

static int sim_open(struct disk *disk, const char *text, enum disk_mode mode)
{
    struct sim_disk *sim = sim_of(disk);
    if (fails(sim)) return -EIO;
    if (mode == DISK_CREATE) {
        struct sim_file *file = calloc(1, sizeof *file);
        assert(file);
        file->next = sim->files;
        sim->files = file;
        change_name(sim, NULL, text, file);
    }
    const struct sim_name *name = find_name(sim->names, text);
    if (!name) return -ENOENT;
    int handle = 0;
    for (; sim->handles[handle].file; handle++) assert(handle < SIM_HANDLES - 1);
    sim->handles[handle] = (struct sim_handle){name->file, mode == DISK_CREATE, name->file->failed_syncs};
    return handle;
}

static void sim_close(struct disk *disk, int handle)
{
    struct sim_disk *sim = sim_of(disk);
    if (sim->deferred == sim->handles[handle].file) sim->deferred = NULL;
    sim->handles[handle].file = NULL;
}

static int64_t sim_read(struct disk *disk, int handle, char *into, size_t size, int64_t offset)
{
    struct sim_disk *sim = sim_of(disk);
    if (fails(sim)) return -EIO;
    struct slice all = buffer_slice(&sim->handles[handle].file->cached);
    struct slice part = slice_prefix(slice_skip(all, MIN((size_t)offset, all.size)), size);
    if (part.size) memcpy(into, part.data, part.size);
    sim->bytes_read += (int64_t)part.size;
    return (int64_t)part.size;
}

static bool sim_read_cached(struct disk *disk, const char *name, char *into, size_t size, int64_t offset)
{
    struct sim_disk *sim = sim_of(disk);
    const struct buffer *bytes = sim_disk_file(sim, name);
    sim->cache_misses = !sim->cache_misses;
    if (sim->cache_misses || sim_disk_is_dead(sim) || !bytes || (size_t)offset + size > bytes->size)
        return false;
    memcpy(into, bytes->data + offset, size);
    sim->bytes_read += (int64_t)size;
    return true;
}

static void let_others_run(struct sim_disk *sim, struct sim_file *file)
{
    assert(!file->is_written_direct);
    file->calls_under_way++;
    if (sim->meanwhile) sim->meanwhile(sim->context);
    file->calls_under_way--;
}

static int write_now(struct sim_disk *sim, struct sim_file *file, struct slice bytes, int64_t offset)
{
    bool was_dead = sim_disk_is_dead(sim), failed = fails(sim);
    if (was_dead) return -EIO;
    if (!has_space(sim, file, (size_t)offset + bytes.size)) return -ENOSPC;
    if (failed) bytes.size = dice_roll(&sim->dice, (uint32_t)bytes.size + 1);
    struct write write = {(size_t)offset, bytes.size};
    overwrite(&file->cached, write.offset, bytes.data, bytes.size);
    buffer_add(&file->writes, (struct slice){(const char *)&write, sizeof write});
    buffer_add(&file->writes, bytes);
    sim->bytes_written += (int64_t)bytes.size;
    return failed ? -EIO : 0;
}

static int sim_write(struct disk *disk, int handle, struct slice bytes, int64_t offset)
{
    struct sim_disk *sim = sim_of(disk);
    let_others_run(sim, sim->handles[handle].file);
    return write_now(sim, sim->handles[handle].file, bytes, offset);
}

/* Beside another write, the kernel's cache and the disk could come to differ. */
static int sim_write_direct(struct disk *disk, int handle, struct slice bytes, int64_t offset)
{
    struct sim_disk *sim = sim_of(disk);
    struct sim_file *file = sim->handles[handle].file;
    assert(((uintptr_t)bytes.data | bytes.size | (size_t)offset) % DISK_BLOCK == 0 && !file->calls_under_way);
    sim->direct_writes++;
    file->is_written_direct = true;
    if (sim->meanwhile) sim->meanwhile(sim->context);
    file->is_written_direct = false;
    return write_now(sim, file, bytes, offset);
}

static int sim_write_zeros(struct disk *disk, int handle, int64_t offset, int64_t size)
{
    char *zeros = calloc(1, (size_t)size);
    assert(zeros && offset % DISK_BLOCK == 0 && size % DISK_BLOCK == 0);
    int status = sim_write(disk, handle, (struct slice){zeros, (size_t)size}, offset);
    free(zeros);
    return status;
}

static int64_t sim_clock_ns(struct disk *disk)
{
    return sim_of(disk)->clock_ns;
}

static int sim_allocate(struct disk *disk, int handle, int64_t size)
{
    struct sim_disk *sim = sim_of(disk);
    if (fails(sim)) return -EIO;
    if (!has_space(sim, sim->handles[handle].file, (size_t)size)) return -ENOSPC;
    extend(&sim->handles[handle].file->cached, (size_t)size);
    return 0;
}

static int sim_sync(struct disk *disk, int handle)
{
    struct sim_disk *sim = sim_of(disk);
    struct sim_file *file = sim->handles[handle].file;
    let_others_run(sim, file);
    bool failed = fails(sim);
    /* As Linux does: the pages stay in the cache, but are no longer dirty, whoever wrote them. Each
     * descriptor is told of that once. */
    if (sim->calls == sim->fail_at) file->writes.size = 0, file->failed_syncs++;
    failed |= sim->handles[handle].failed_syncs != file->failed_syncs;
    sim->handles[handle].failed_syncs = file->failed_syncs;
    if (failed) return -EIO;
    sim->clock_ns += sim->sync_ns * (sim->handles[handle].created ? 3 : 1);
    enum sync_site site = sim->handles[handle].created ? SYNC_NEW_SEGMENT
                          : sim->recovering            ? SYNC_RECOVERED_TAIL
                                                       : SYNC_COMMIT;
    if (site == SYNC_COMMIT && sim->ignored == SYNC_BEFORE_NEXT_SEGMENT)
        sim->deferred = file; /* It is that kind if the file is closed next. */
    else if (site != sim->ignored)
        flush(file);
    return 0;
}

static int sim_rename(struct disk *disk, const char *from, const char *to)
{
    struct sim_disk *sim = sim_of(disk);
    if (fails(sim)) return -EIO;
    const struct sim_name *name = find_name(sim->names, from);
    if (!name) return -ENOENT;
    sim->renamed_new = strstr(from, ".tmp") != NULL;
    change_name(sim, from, to, name->file);
    return 0;
}

static int sim_remove(struct disk *disk, const char *name)
{
    return sim_rename(disk, name, NULL);
}

/* Frees the files that no name, cached or durable, and no handle leads to. */
static void free_orphans(struct sim_disk *sim)
{
    for (struct sim_file **link = &sim->files, *file; (file = *link);) {
        bool used = false;
        for (size_t i = 0; i < SIM_FILES && sim->names[i].text[0]; i++) used |= sim->names[i].file == file;
        for (size_t i = 0; i < SIM_HANDLES; i++) used |= sim->handles[i].file == file;
        if (used) {
            link = &file->next;
            continue;
        }
        *link = file->next;
        buffer_free(&file->cached);
        buffer_free(&file->durable);
        buffer_free(&file->writes);
        free(file);
    }
}

static void settle_names(struct sim_disk *sim)
{
    memcpy(sim->durable_names, sim->names, sizeof sim->names);
    sim->name_changes.size = 0;
    free_orphans(sim);
}

static int sim_sync_folder(struct disk *disk)
{
    struct sim_disk *sim = sim_of(disk);
    if (sim->dies_at_folder_sync) sim->die_at = sim->calls;
    if (fails(sim)) return -EIO;
    enum sync_site site = sim->renamed_new  ? SYNC_NEW_NAME
                          : sim->recovering ? SYNC_RECOVERED_NAMES
                                            : SYNC_RECYCLED_NAME;
    sim->renamed_new = false;
    if (site != sim->ignored) settle_names(sim);
    return 0;
}

static int sim_exclude_readers(struct disk *disk, bool take)
{
    return take && sim_of(disk)->has_reader ? -EWOULDBLOCK : 0;
}

/* Tears a write within one sector. It reaches the disk from one end up to some byte, and the rest is either
 * left as it was or garbled. Bytes that the write would not have changed are never harmed, which SQLite calls
 * powersafe overwrite. The journal needs that, because a commit shares a sector with the one before it. */
static void tear(struct sim_disk *sim, struct buffer *durable, size_t offset, const char *bytes, size_t size)
{
    extend(durable, offset + size);
    size_t written = dice_roll(&sim->dice, (uint32_t)size);
    bool backwards = dice_one_in(&sim->dice, 2), garbles = dice_one_in(&sim->dice, 2);
    for (size_t i = 0; i < size; i++) {
        char *byte = &durable->data[offset + i];
        if ((backwards ? size - 1 - i : i) < written)
            *byte = bytes[i];
        else if (garbles && *byte != bytes[i])
            *byte = (char)dice_roll(&sim->dice, 256);
    }
}

static void cut_power_to(struct sim_disk *sim, struct sim_file *file)
{
    struct write write;
    const char *bytes;
    if (dice_one_in(&sim->dice, 2)) extend(&file->durable, file->cached.size);
    for (struct slice rest = buffer_slice(&file->writes); next_write(&rest, &write, &bytes);) {
        enum { KEPT, DROPPED, MIXED } fate = dice_roll(&sim->dice, 3);
        for (size_t at = 0, size; at < write.size && fate != DROPPED; at += size) {
            size = MIN(SIM_SECTOR - (write.offset + at) % SIM_SECTOR, write.size - at);
            if (fate == KEPT || dice_one_in(&sim->dice, 2))
                overwrite(&file->durable, write.offset + at, bytes + at, size);
            else if (dice_one_in(&sim->dice, 8))
                tear(sim, &file->durable, write.offset + at, bytes + at, size);
        }
    }
    file->writes.size = file->cached.size = 0;
    buffer_add(&file->cached, buffer_slice(&file->durable));
}

void sim_disk_restart(struct sim_disk *sim, bool power_cut)
{
    sim_disk_end_step(sim);
    sim->die_at = sim->fail_at = 0;
    sim->renamed_new = sim->dies_at_folder_sync = false;
    if (!power_cut) return;
    const struct name_change *changes = (const struct name_change *)(void *)sim->name_changes.data;
    for (size_t i = 0; i < sim->name_changes.size / sizeof *changes; i++)
        if (dice_one_in(&sim->dice, 2)) apply_change(sim->durable_names, &changes[i]);
    memcpy(sim->names, sim->durable_names, sizeof sim->names);
    settle_names(sim);
    for (struct sim_file *file = sim->files; file; file = file->next) cut_power_to(sim, file);
}

struct buffer *sim_disk_file(struct sim_disk *sim, const char *text)
{
    struct sim_name *name = find_name(sim->names, text);
    return name ? &name->file->cached : NULL;
}

void sim_disk_copy(struct sim_disk *sim, const struct sim_disk *from)
{
    for (const struct sim_name *name = from->names; name < from->names + SIM_FILES; name++) {
        if (!name->file) continue;
        int handle = sim_open(&sim->disk, name->text, DISK_CREATE);
        sim_write(&sim->disk, handle, buffer_slice(&name->file->cached), 0);
        sim_sync(&sim->disk, handle);
        sim_close(&sim->disk, handle);
    }
    settle_names(sim);
}

static void sim_destroy(struct disk *disk)
{
    struct sim_disk *sim = sim_of(disk);
    memset(sim->names, 0, sizeof sim->names);
    free_orphans(sim);
    assert(!sim->files && "a file was left open");
    buffer_free(&sim->name_changes);
    free(sim);
}

struct sim_disk *sim_disk_create(uint64_t seed)
{
    struct sim_disk *sim = calloc(1, sizeof *sim);
    assert(sim);
    sim->dice.seed = seed;
    sim->disk = (struct disk){.name = "simulated",
                              .list = sim_list,
                              .open = sim_open,
                              .close = sim_close,
                              .read = sim_read,
                              .read_cached = sim_read_cached,
                              .write = sim_write,
                              .allocate = sim_allocate,
                              .write_direct = sim_write_direct,
                              .write_zeros = sim_write_zeros,
                              .clock_ns = sim_clock_ns,
                              .sync = sim_sync,
                              .rename = sim_rename,
                              .remove = sim_remove,
                              .sync_folder = sim_sync_folder,
                              .exclude_readers = sim_exclude_readers,
                              .destroy = sim_destroy};
    return sim;
}
