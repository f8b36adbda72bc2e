#include "protocol/beanstalk/held.h"

#include <stdlib.h>

static uint32_t slot_mask(const struct held_jobs *held)
{
    return HELD_SLOTS_PER_JOB * held->capacity - 1;
}

/* Fibonacci hashing. The ids of held jobs are the store's, not a client's, so it needs no seed. */
static uint32_t home_slot(const struct held_jobs *held, uint64_t id)
{
    return (uint32_t)(id * UINT64_C(0x9E3779B97F4A7C15) >> 32) & slot_mask(held);
}

/* The job's slot, or the empty one that it would take. */
static uint32_t find_slot(const struct held_jobs *held, uint64_t id)
{
    uint32_t slot = home_slot(held, id);
    while (held->slots[slot] && held->heap[held->slots[slot] - 1].id != id)
        slot = (slot + 1) & slot_mask(held);
    return slot;
}

/* The jobs that probed past the slot move back, so that a search still finds them. */
static void clear_slot(struct held_jobs *held, uint32_t hole)
{
    uint32_t mask = slot_mask(held);
    for (uint32_t slot = (hole + 1) & mask; held->slots[slot]; slot = (slot + 1) & mask) {
        struct held_job *job = &held->heap[held->slots[slot] - 1];
        if (((slot - home_slot(held, job->id)) & mask) < ((slot - hole) & mask)) continue;
        held->slots[hole] = held->slots[slot];
        job->slot = hole;
        hole = slot;
    }
    held->slots[hole] = 0;
}

static void place(struct held_jobs *held, uint32_t at, const struct held_job *job)
{
    held->heap[at] = *job;
    held->slots[job->slot] = at + 1;
}

/* Fills the heap's place `at` with the job, or moves it up or down from there. */
static void sift(struct held_jobs *held, uint32_t at, struct held_job job)
{
    const struct held_job *heap = held->heap;
    for (; at > 0 && job.deadline < heap[(at - 1) / 2].deadline; at = (at - 1) / 2)
        place(held, at, &heap[(at - 1) / 2]);
    for (uint32_t child; (child = 2 * at + 1) < held->count; at = child) {
        child += child + 1 < held->count && heap[child + 1].deadline < heap[child].deadline;
        if (job.deadline <= heap[child].deadline) break;
        place(held, at, &heap[child]);
    }
    place(held, at, &job);
}

struct held_job *held_find(const struct held_jobs *held, uint64_t id)
{
    uint32_t found = held->count ? held->slots[find_slot(held, id)] : 0;
    return found ? &held->heap[found - 1] : NULL;
}

void held_add(struct held_jobs *held, struct held_job job)
{
    tube_retain(job.tube, TUBE_HELD);
    job.slot = find_slot(held, job.id);
    sift(held, held->count++, job);
}

void held_remove(struct held_jobs *held, struct held_job *job)
{
    uint32_t at = (uint32_t)(job - held->heap);
    tube_release(job->tube, TUBE_HELD);
    clear_slot(held, job->slot);
    if (at < --held->count) sift(held, at, held->heap[held->count]);
}

void held_set_deadline(struct held_jobs *held, struct held_job *job, int64_t deadline)
{
    job->deadline = deadline;
    sift(held, (uint32_t)(job - held->heap), *job);
}

int64_t held_forget_lapsed(struct held_jobs *held, int64_t now)
{
    while (held->count && held->heap->deadline <= now) held_remove(held, held->heap);
    return held->count ? held->heap->deadline : INT64_MAX;
}

bool held_grow(struct held_jobs *held, uint32_t capacity)
{
    struct held_job *heap = calloc(capacity, HELD_BYTES_PER_JOB);
    if (!heap) return false;
    struct held_jobs larger = {heap, (uint32_t *)(void *)(heap + capacity), held->count, capacity};
    for (uint32_t at = 0; at < held->count; at++) {
        held->heap[at].slot = find_slot(&larger, held->heap[at].id);
        place(&larger, at, &held->heap[at]);
    }
    free(held->heap);
    *held = larger;
    return true;
}

void held_free(struct held_jobs *held)
{
    for (uint32_t at = 0; at < held->count; at++) tube_release(held->heap[at].tube, TUBE_HELD);
    free(held->heap);
}
