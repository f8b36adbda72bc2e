#include "protocol/beanstalk/state.h"

#include <stdlib.h>

/* The most that one watched tube can cost, should no other connection refer to it. */
enum { WATCH_BYTES = sizeof(struct tube *) + sizeof(struct slice) + sizeof(struct tube) + QUEUE_NAME_MAX };

struct beanstalk_totals beanstalk_totals;

void beanstalk_open(struct client *client)
{
    struct beanstalk_state *state = state_of(client);
    state->used = tube_default(TUBE_USED);
    state->only_watched = tube_default(TUBE_WATCHED);
    state->watched = &state->only_watched;
    state->watched_count = 1;
    beanstalk_totals.connections++;
    beanstalk_totals.opened++;
}

void beanstalk_close(struct client *client)
{
    struct beanstalk_state *state = state_of(client);
    if (!state->used) return;
    tube_release(state->used, TUBE_USED);
    for (size_t i = 0; i < state->watched_count; i++) tube_release(state->watched[i], TUBE_WATCHED);
    free(state->watched_names);
    held_free(&state->held);
    service_keep_input(client->service, &state->kept_bytes, 0);
    set_counted(&state->is_producer, false, &beanstalk_totals.producers);
    set_counted(&state->is_worker, false, &beanstalk_totals.workers);
    set_counted(&state->is_waiting, false, &beanstalk_totals.waiting);
    beanstalk_totals.connections--;
}

static bool try_keep(struct client *client, size_t watched_capacity, size_t held_capacity)
{
    return service_keep_input(client->service, &state_of(client)->kept_bytes,
                              watched_capacity * WATCH_BYTES + held_capacity * HELD_BYTES_PER_JOB);
}

size_t watched_find(const struct beanstalk_state *state, struct slice name)
{
    size_t place = 0;
    while (place < state->watched_count && !slice_equal(state->watched[place]->name, name)) place++;
    return place;
}

static bool grow_watched(struct client *client)
{
    struct beanstalk_state *state = state_of(client);
    uint32_t capacity = 2 * state->watched_count;
    if (!try_keep(client, capacity, state->held.capacity)) return false;
    struct slice *names = malloc(capacity * (sizeof(struct slice) + sizeof(struct tube *)));
    if (!names) return false;
    struct tube **tubes = (struct tube **)(void *)(names + capacity);
    for (size_t i = 0; i < state->watched_count; i++) {
        tubes[i] = state->watched[i];
        names[i] = tubes[i]->name;
    }
    free(state->watched_names);
    state->watched_names = names;
    state->watched = tubes;
    state->watched_capacity = capacity;
    return true;
}

bool watched_add(struct client *client, struct slice name)
{
    struct beanstalk_state *state = state_of(client);
    if (state->watched_count == QUEUES_AT_ONCE) return false;
    if (state->watched_count >= state->watched_capacity && !grow_watched(client)) return false;
    struct tube *tube = tube_obtain(name, TUBE_WATCHED);
    if (!tube) return false;
    state->watched[state->watched_count] = tube;
    state->watched_names[state->watched_count++] = tube->name;
    return true;
}

void watched_remove(struct beanstalk_state *state, size_t place)
{
    tube_release(state->watched[place], TUBE_WATCHED);
    state->watched[place] = state->watched[--state->watched_count];
    state->watched_names[place] = state->watched_names[state->watched_count];
}

static NOINLINE bool make_room_to_hold(struct client *client)
{
    struct beanstalk_state *state = state_of(client);
    held_forget_lapsed(&state->held, clock_monotonic_ms());
    uint32_t capacity = MAX(2 * state->held.capacity, 1);
    return state->held.count < state->held.capacity ||
           (try_keep(client, state->watched_capacity, capacity) && held_grow(&state->held, capacity));
}

bool hold_job(struct client *client, struct held_job job)
{
    struct held_jobs *held = &state_of(client)->held;
    /* It may have held this job before, until that timed out. */
    struct held_job *earlier = held_find(held, job.id);
    if (earlier) held_remove(held, earlier);
    if (held->count == held->capacity && !make_room_to_hold(client)) return false;
    held_add(held, job);
    return true;
}
