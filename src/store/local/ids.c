/* ids.c: keeps the ids and receipts of one start apart from those of every other.
 *
 * Nothing in a folder shows whether it is the original, a restored backup or a snapshot that was rolled back.
 * So every start assumes that some other server has gone on from the same state. */
#include "base/hash.h"
#include "store/local/state.h"

/* A store's range of ids is spread over 2^41 ms from the start of 2023, which is 69 years. */
#define IDS_EPOCH INT64_C(1672531200000)
enum {
    ID_BITS = 53, /* JSON numbers are exact up to here. */
    SHARED_ID_BITS = 46,
    CLOCK_BITS = 41,
    RANDOM_SKIP_BITS = 19, /* A random skip is once or twice the ids of 2^19 ms. */
};

/* An earlier server began at the id of its own start time, and gave out ids more slowly than the clock passes
 * them. So the present time's id is above all of its ids. If the clock is of no use, skip at random.
 * No skip enters the last eighth of the range, which is left for counting. */
static int64_t skip_ids(int64_t next, int bits, int64_t wall_time, uint64_t random)
{
    int64_t per_ms = INT64_C(1) << (bits - CLOCK_BITS), limit = (INT64_C(7) << bits) / 8;
    int64_t elapsed = wall_time - IDS_EPOCH;
    if (elapsed > next / per_ms && elapsed < limit / per_ms) return elapsed * per_ms;
    int64_t least = per_ms << RANDOM_SKIP_BITS, skipped = next + least + (int64_t)(random % (uint64_t)least);
    return skipped < limit ? skipped : next;
}

void store_ids_start(struct local_store *local, int64_t wall_time)
{
    struct model *model = local->model;
    const struct local_store_options *options = &local->options;
    int bits = options->stores > 1 ? SHARED_ID_BITS : ID_BITS;
    int64_t lowest = (int64_t)options->partition << bits, next = MAX(model->next_id - lowest, 0);
    uint64_t random = hash_bytes((struct slice){(const char *)&wall_time, sizeof wall_time}, options->seed);
    model->next_id =
        lowest + (journal_is_new(local->journal) ? next : skip_ids(next, bits, wall_time, random));
    model->lease_mark = (uint16_t)(1 + (random >> 32) % UINT16_MAX);
}
