/* The real folder, on a file system without fallocate. tests/blackbox/test_folder.py covers the locks. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "journal/disk.h"
#include "support/check.h"
#include "support/no_fallocate.h"

enum { BLOCK = 4096, BLOCKS = 8, ROUNDS = 50000 };

struct growth {
    struct disk *disk;
    int file;
    atomic_bool done;
    int status;
};

static void *keep_growing(void *context)
{
    struct growth *growth = context;
    while (!growth->done && growth->status == 0)
        growth->status = growth->disk->allocate(growth->disk, growth->file, (int64_t)BLOCK * (BLOCKS + 1));
    return NULL;
}

static void remove_file(void *context, const char *name, int64_t size)
{
    struct disk *disk = context;
    (void)size;
    disk->remove(disk, name);
}

/* The journal extends its active segment while a commit is being written to it. */
static void allocating_never_undoes_a_concurrent_write(void **state)
{
    (void)state;
    static char zeros[BLOCK * BLOCKS], ones[BLOCK * BLOCKS], found[BLOCK * BLOCKS];
    memset(ones, 1, sizeof ones);
    char path[] = P_tmpdir "/saker-folder-XXXXXX";
    struct error error;
    assert_true(mkdtemp(path) && disable_fallocate());
    struct disk *disk = folder_disk_open(path, FOLDER_OWN, &error);
    assert_non_null(disk);
    int writer = disk->open(disk, "segment", DISK_CREATE), reader = disk->open(disk, "segment", DISK_READ);
    assert_int_equal(disk->allocate(disk, writer, sizeof ones), 0);

    struct growth growth = {.disk = disk, .file = disk->open(disk, "segment", DISK_WRITE)};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, keep_growing, &growth), 0);
    bool intact = true;
    for (int round = 0; round < ROUNDS && intact; round++)
        intact = disk->write(disk, writer, (struct slice){zeros, sizeof zeros}, 0) == 0 &&
                 disk->write(disk, writer, (struct slice){ones, sizeof ones}, 0) == 0 &&
                 disk->read(disk, reader, found, sizeof found, 0) == sizeof found &&
                 memcmp(found, ones, sizeof ones) == 0;
    growth.done = true;
    pthread_join(thread, NULL);
    int64_t grown_by = disk->read(disk, reader, found, sizeof found, sizeof ones);

    disk->close(disk, growth.file);
    disk->close(disk, writer);
    disk->close(disk, reader);
    disk->list(disk, remove_file, disk);
    disk->destroy(disk);
    rmdir(path);
    assert_int_equal(growth.status, 0);
    assert_true(intact);
    assert_int_equal(grown_by, BLOCK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(allocating_never_undoes_a_concurrent_write)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
