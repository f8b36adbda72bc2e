/* clock.c: the model's time. It follows the monotonic clock while the store runs, and never goes back.
 *
 * Every commit records that time, and its offset from the wall clock. A start adds the offset to the wall
 * clock, so downtime counts, and a step of the wall clock that the store has seen does not. */
#include <stdlib.h>

#include "base/log.h"
#include "queue/schedules.h"
#include "store/local/state.h"

enum { CLOCK_STEP_MS = 1000 }; /* Less than this between the two clocks is drift, not a step. */

/* A wall clock that is behind at the start has usually not been set yet. Were its offset recorded, and the
 * clock set while the server is down, the correction would count as downtime. So commits keep the earlier
 * offset until the clock steps, or has stayed as it is for this long. */
#define CLOCK_DISTRUST_MS HOUR_MS

int64_t store_wall_clock(const struct local_store *local)
{
    struct disk *disk = local->options.disk;
    if (disk->is_remote) return disk->wall_clock(disk);
    return local->options.wall_clock ? local->options.wall_clock() : clock_wall_ms();
}

void store_clock_start(struct local_store *local, int64_t wall_time, int64_t runtime_time)
{
    struct model *model = local->model;
    local->clock_base = model->now - runtime_time;
    local->clock_trusted_at = INT64_MAX;
    int64_t behind = model->now - wall_time - model->clock_offset;
    if (behind < CLOCK_STEP_MS) return;
    log_warn("the clock is %" PRId64 " s behind the last change in %s, so the downtime does not count",
             behind / SECOND_MS, local->options.disk->name);
    model->clock_offset += behind;
    schedules_follow_clock(model);
    local->clock_trusted_at = model->now + CLOCK_DISTRUST_MS;
}

void store_clock_compare(struct local_store *local)
{
    struct model *model = local->model;
    int64_t offset = model->now - store_wall_clock(local);
    if (llabs(offset - model->clock_offset) < CLOCK_STEP_MS && model->now < local->clock_trusted_at) return;
    model->clock_offset = offset;
    schedules_follow_clock(model);
    local->clock_trusted_at = INT64_MAX;
    journal_record_clock_offset(local->journal);
}
