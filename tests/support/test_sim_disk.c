/* Holds the simulated disk to the fault model in docs/storage.md: no kinder, and no harsher. */
#include "support/check.h"
#include "support/sim_disk.h"

enum { SYNCED = 200, UNSYNCED = 100, SEEDS = 1000 };
enum outcome { KEPT, DROPPED, PARTLY_WRITTEN, GARBLED, OUTCOMES };

static int count_of(const char *bytes, char wanted)
{
    int count = 0;
    for (int i = 0; i < UNSYNCED; i++) count += bytes[i] == wanted;
    return count;
}

/* Two commits share a sector. The first is synced, and is then written again, as recovery does. */
static enum outcome cut_power_in_a_shared_sector(uint64_t seed)
{
    char bytes[SYNCED + UNSYNCED];
    memset(bytes, 'a', SYNCED);
    memset(bytes + SYNCED, 'b', UNSYNCED);
    struct sim_disk *sim = sim_disk_create(seed);
    struct disk *disk = &sim->disk;
    int file = disk->open(disk, "segment", DISK_CREATE);
    assert_int_equal(disk->allocate(disk, file, SIM_SECTOR), 0);
    assert_int_equal(disk->write(disk, file, (struct slice){bytes, SYNCED}, 0), 0);
    assert_true(disk->sync(disk, file) == 0 && disk->sync_folder(disk) == 0);
    assert_int_equal(disk->write(disk, file, (struct slice){bytes, sizeof bytes}, 0), 0);
    disk->close(disk, file);
    sim_disk_restart(sim, true);

    const char *after = sim_disk_file(sim, "segment")->data;
    assert_memory_equal(after, bytes, SYNCED);
    assert_memory_equal(after + sizeof bytes, (char[SIM_SECTOR]){0}, SIM_SECTOR - sizeof bytes);
    int written = count_of(after + SYNCED, 'b'), old = count_of(after + SYNCED, 0);
    disk->destroy(disk);
    if (written == UNSYNCED) return KEPT;
    if (old == UNSYNCED) return DROPPED;
    return written + old == UNSYNCED ? PARTLY_WRITTEN : GARBLED;
}

static void a_power_cut_may_do_anything_to_changed_bytes_and_nothing_to_others(void **state)
{
    (void)state;
    int seen[OUTCOMES] = {0};
    for (uint64_t seed = 1; seed <= SEEDS; seed++) seen[cut_power_in_a_shared_sector(seed)]++;
    for (int outcome = 0; outcome < OUTCOMES; outcome++) assert_int_not_equal(seen[outcome], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_power_cut_may_do_anything_to_changed_bytes_and_nothing_to_others)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
