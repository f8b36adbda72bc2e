/* The real folder, used from two threads. tests/blackbox/test_folder.py covers the locks. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "journal/disk.h"
#include "support/check.h"
#include "support/no_fallocate.h"

enum { SIZE = 8 * DISK_BLOCK, ROUNDS = 50000, COMMITS = 2000 };

/* A folder with one file, on which a second thread keeps doing something. */
struct scene {
    char path[sizeof P_tmpdir "/saker-folder-XXXXXX"];
    struct disk *disk;
    int writer, reader, other;
    int (*disturb)(struct scene *);
    pthread_t thread;
    atomic_bool done;
    int status;
};

static void *keep_disturbing(void *context)
{
    struct scene *scene = context;
    while (!scene->done && scene->status == 0) scene->status = scene->disturb(scene);
    return NULL;
}

static void begin(struct scene *scene, int (*disturb)(struct scene *))
{
    *scene = (struct scene){.path = P_tmpdir "/saker-folder-XXXXXX", .disturb = disturb};
    struct error error;
    assert_non_null(mkdtemp(scene->path));
    struct disk *disk = scene->disk = folder_disk_open(scene->path, FOLDER_OWN, &error);
    assert_non_null(disk);
    scene->writer = disk->open(disk, "segment", DISK_CREATE);
    scene->reader = disk->open(disk, "segment", DISK_READ);
    scene->other = disk->open(disk, "segment", DISK_WRITE);
    assert_int_equal(disk->allocate(disk, scene->writer, SIZE), 0);
    assert_int_equal(pthread_create(&scene->thread, NULL, keep_disturbing, scene), 0);
}

static void remove_file(void *context, const char *name, int64_t size)
{
    struct disk *disk = context;
    (void)size;
    disk->remove(disk, name);
}

/* Returns by how much the file has grown. */
static int64_t end(struct scene *scene)
{
    static char found[SIZE];
    struct disk *disk = scene->disk;
    scene->done = true;
    pthread_join(scene->thread, NULL);
    int64_t grown_by = disk->read(disk, scene->reader, found, SIZE, SIZE);
    disk->close(disk, scene->other);
    disk->close(disk, scene->writer);
    disk->close(disk, scene->reader);
    disk->list(disk, remove_file, disk);
    disk->destroy(disk);
    rmdir(scene->path);
    assert_int_equal(scene->status, 0);
    return grown_by;
}

static bool reads_back(struct scene *scene, struct slice bytes, int64_t offset)
{
    static char found[SIZE];
    return scene->disk->read(scene->disk, scene->reader, found, bytes.size, offset) == (int64_t)bytes.size &&
           memcmp(found, bytes.data, bytes.size) == 0;
}

static int read_all(struct scene *scene)
{
    static char found[SIZE];
    return (int)MIN(scene->disk->read(scene->disk, scene->other, found, SIZE, 0), 0);
}

/* Reading ahead, or a backup, brings blocks into the kernel's cache before their commit is written. */
static void a_direct_write_is_read_back_whatever_was_cached(void **state)
{
    (void)state;
    static _Alignas(DISK_BLOCK) char commit[2 * DISK_BLOCK];
    struct slice bytes = {commit, sizeof commit};
    struct scene scene;
    begin(&scene, read_all);
    struct disk *disk = scene.disk;
    bool intact = true;
    for (int round = 0; round < COMMITS && intact; round++) {
        int64_t offset = round * (int64_t)sizeof commit % SIZE;
        memset(commit, round, sizeof commit);
        bool is_direct = round % 3 && disk->write_direct;
        intact = (is_direct ? disk->write_direct : disk->write)(disk, scene.writer, bytes, offset) == 0 &&
                 disk->sync(disk, scene.writer) == 0 && reads_back(&scene, bytes, offset);
    }
    assert_int_equal(end(&scene), 0);
    assert_true(intact);
}

static void an_untried_file_system_gets_no_direct_commits(void **state)
{
    (void)state;
    char path[] = "/dev/shm/saker-folder-XXXXXX";
    struct error error;
    assert_non_null(mkdtemp(path));
    struct disk *disk = folder_disk_open(path, FOLDER_OWN, &error);
    assert_non_null(disk);
    bool writes_direct = disk->write_direct != NULL;
    disk->list(disk, remove_file, disk);
    disk->destroy(disk);
    rmdir(path);
    assert_false(writes_direct);
}

static int grow(struct scene *scene)
{
    return scene->disk->allocate(scene->disk, scene->other, SIZE + DISK_BLOCK);
}

/* The journal extends its active segment while a commit is being written to it. */
static void allocating_without_fallocate_never_undoes_a_concurrent_write(void **state)
{
    (void)state;
    static char zeros[SIZE], ones[SIZE];
    memset(ones, 1, SIZE);
    assert_true(disable_fallocate());
    struct scene scene;
    begin(&scene, grow);
    struct disk *disk = scene.disk;
    bool intact = true;
    for (int round = 0; round < ROUNDS && intact; round++)
        intact = disk->write(disk, scene.writer, (struct slice){zeros, SIZE}, 0) == 0 &&
                 disk->write(disk, scene.writer, (struct slice){ones, SIZE}, 0) == 0 &&
                 reads_back(&scene, (struct slice){ones, SIZE}, 0);
    assert_int_equal(end(&scene), DISK_BLOCK);
    assert_true(intact);
}

int main(void)
{
    /* Nothing gives fallocate back, so that test is last. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_direct_write_is_read_back_whatever_was_cached),
        cmocka_unit_test(an_untried_file_system_gets_no_direct_commits),
        cmocka_unit_test(allocating_without_fallocate_never_undoes_a_concurrent_write)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
