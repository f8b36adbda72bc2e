/* spawn.c: putting an actor into a cell, and taking it out again. */
#include "cell.h"

#include <string.h>

enum { DEFAULT_THROUGHPUT = 100 };

#define ONE_GENERATION (UINT64_C(1) << 32)

struct extras *saker__extras(saker_actor *actor)
{
    if (actor->extras == NULL) actor->extras = calloc(1, sizeof *actor->extras);
    return actor->extras;
}

struct rare *saker__rare(saker_actor *actor)
{
    struct extras *extras = saker__extras(actor);
    if (extras == NULL) return NULL;
    if (extras->rare == NULL) extras->rare = calloc(1, sizeof *extras->rare);
    return extras->rare;
}

static size_t state_block_size(const saker_actor *actor)
{
    return actor->behavior->state_size * ((actor->flags & ACTOR_FIRST_STATE) ? 2 : 1);
}

void saker__reset_state(saker_actor *actor)
{
    size_t size = actor->behavior->state_size;
    if (actor->flags & ACTOR_FIRST_STATE) {
        memcpy(actor->state, (char *)actor->state + size, size);
    } else if (size > 0) {
        memset(actor->state, 0, size);
    }
}

static saker_status set_state(saker_runtime *rt, saker_actor *actor, void *given)
{
    size_t size = actor->behavior->state_size;
    if (size == 0) {
        actor->state = given;
        return SAKER_OK;
    }
    if (given != NULL) actor->flags |= ACTOR_FIRST_STATE;
    size_t block_size = state_block_size(actor);
    actor->state = block_alloc(rt, class_of(&rt->memory, block_size), block_size);
    if (actor->state == NULL) return SAKER_ENOMEM;
    if (given != NULL) memcpy((char *)actor->state + size, given, size);
    saker__reset_state(actor);
    return SAKER_OK;
}

static saker_status set_mailbox(saker_actor *actor, const saker_spawn_options *options)
{
    if (!options->priority_mailbox && options->stash_limit == 0 && options->turn_limit_us == 0)
        return SAKER_OK;
    struct rare *rare = saker__rare(actor);
    if (rare == NULL) return SAKER_ENOMEM;
    rare->stash_limit = options->stash_limit;
    rare->turn_limit_us = options->turn_limit_us;
    if (options->turn_limit_us != 0) actor->flags |= ACTOR_TURN_LIMIT;
    if (options->priority_mailbox) {
        rare->priorities = saker__priority_queue_create();
        if (rare->priorities == NULL) return SAKER_ENOMEM;
        actor->flags |= ACTOR_PRIORITY;
    }
    return SAKER_OK;
}

static saker_status place_on_pool(saker_runtime *rt, saker_actor *actor, bool own_thread)
{
    struct rare *rare = saker__rare(actor);
    if (rare == NULL) return SAKER_ENOMEM;
    rare->pool = own_thread ? saker__pool_create(rt, "saker-actor", 1) : rt->blocking_pool;
    if (rare->pool == NULL) return SAKER_ENOMEM;
    actor->home = HOME_POOL;
    return saker__pool_prepare(rare->pool);
}

static saker_status place(saker_runtime *rt, saker_actor *actor, const saker_spawn_options *options)
{
    unsigned worker = options->worker;
    switch (options->placement) {
    case SAKER_ON_ANY_WORKER: return SAKER_OK;
    case SAKER_ON_THIS_WORKER:
        worker = local_worker(rt) != NULL ? local_worker(rt)->index : atomic_fetch_add(&rt->next_pin, 1);
        /* fall through */
    case SAKER_ON_WORKER:
        actor->flags |= ACTOR_PINNED;
        if (!rt->options.simulated) actor->home = (uint8_t)(worker % rt->worker_count);
        return SAKER_OK;
    case SAKER_ON_BLOCKING:
        if (options->throughput == 0) actor->throughput = 1;
        /* fall through */
    case SAKER_ON_OWN_THREAD:
        actor->flags |= ACTOR_BLOCKING;
        return rt->options.simulated ? SAKER_OK
                                     : place_on_pool(rt, actor, options->placement == SAKER_ON_OWN_THREAD);
    }
    return SAKER_EINVAL;
}

static void free_state_and_extras(saker_runtime *rt, saker_actor *actor, size_t state_size)
{
    if (state_size > 0 && actor->state != NULL)
        block_free(rt, class_of(&rt->memory, state_size), actor->state);
    if (actor->extras == NULL) return;
    struct rare *rare = actor->extras->rare;
    if (rare != NULL) {
        if (rare->pool != NULL && rare->pool != rt->blocking_pool) saker__pool_retire(rare->pool);
        free(rare->priorities);
        free(rare);
    }
    free(actor->extras);
}

/* Ends the cell's generation and returns it to the pool. The name is released first, so that whoever sees the
 * actor stopped can reuse it. The parent still exists here, since it waits for its last child to leave. */
static void free_cell(saker_runtime *rt, saker_actor *actor, bool adopted)
{
    if (actor->flags & ACTOR_NAMED) saker__name_release(rt, ref_of(actor));

    spin_lock(&actor->lock);
    uint64_t dead = (LOAD_RELAXED(actor->signals) >> 32 << 32) + ONE_GENERATION;
    atomic_store_explicit(&actor->signals, dead, memory_order_release);
    struct watch *watchers = LIST_FIRST(&actor->watchers);
    spin_unlock(&actor->lock);

    if (adopted) saker__leave_parent(rt, actor);
    if (watchers != NULL) saker__notify_watchers(rt, watchers);
    if (dead != 0) block_free(rt, CLASS_CELL, actor); /* A cell whose generation has wrapped is retired. */
}

void saker__free_actor(saker_runtime *rt, saker_actor *actor)
{
    saker__close_mailbox(rt, actor); /* First, as its messages may be part of the state. */
    saker__reset_handlers(actor);
    size_t state_size = state_block_size(actor); /* release may free the behavior too. */
    if (actor->behavior->release != NULL) actor->behavior->release(actor->state);
    free_state_and_extras(rt, actor, state_size);
    free_cell(rt, actor, actor->parent != NO_CELL);
}

static void init_cell(saker_actor *actor, const saker_behavior *behavior, const saker_spawn_options *options)
{
    actor->runnable.run = saker__run_turn;
    actor->mail.newest = NULL;
    actor->receive = behavior->receive;
    actor->state = NULL;
    actor->behavior = behavior;
    actor->throughput = options->throughput != 0 ? options->throughput : DEFAULT_THROUGHPUT;
    actor->flags = behavior->start != NULL ? 0 : ACTOR_STARTED;
    actor->parent = options->parent.id != 0 ? (uint32_t)options->parent.id : NO_CELL;
    LIST_INIT(&actor->watchers);
    actor->first_child = NO_CELL;
    actor->family = 0;
    actor->home = HOME_ANY;
    actor->phase = behavior->start != NULL ? PHASE_NEW : PHASE_RUNNING;
    actor->extras = NULL;
}

saker_status saker__spawn(saker_runtime *rt, const saker_behavior *behavior,
                          const saker_spawn_options *options, bool router, saker_ref *out)
{
    saker_actor *actor = block_alloc(rt, CLASS_CELL, sizeof *actor);
    if (actor == NULL) return SAKER_ENOMEM;
    init_cell(actor, behavior, options);
    STORE_RELAXED(actor->limit,
                  router ? LIMIT_ROUTER : (uint32_t)smaller(options->mailbox_limit, LIMIT_ROUTER - 1));
    saker_status status = set_state(rt, actor, options->state);
    if (status == SAKER_OK) status = set_mailbox(actor, options);
    if (status == SAKER_OK) status = place(rt, actor, options);

    /* From here on other threads can reach the cell. This call owns it until it returns. */
    atomic_store_explicit(&actor->mailbox, NULL, memory_order_release);
    atomic_store_explicit(&actor->signals, LOAD_RELAXED(actor->signals) + ONE_GENERATION,
                          memory_order_release);
    saker_ref ref = ref_of(actor);
    if (status == SAKER_OK && options->name != NULL) {
        status = saker__name_claim(rt, options->parent, options->name, ref);
        if (status == SAKER_OK) actor->flags |= ACTOR_NAMED;
    }
    if (status == SAKER_OK && options->parent.id != 0 && !saker__adopt(rt, options->parent, actor)) {
        status = SAKER_EGONE;
    }
    if (status != SAKER_OK) {
        saker__close_mailbox(rt, actor);
        free_state_and_extras(rt, actor, state_block_size(actor));
        free_cell(rt, actor, false);
        return status;
    }
    if (out != NULL) *out = ref;
    if (actor->phase == PHASE_NEW || !try_idle(rt, actor)) schedule_actor(rt, actor, RUN_SPAWNED);
    return SAKER_OK;
}

saker_status saker_spawn(saker_runtime *rt, const saker_behavior *behavior,
                         const saker_spawn_options *options, saker_ref *out)
{
    if (behavior->receive == NULL) return SAKER_EINVAL;
    if (options != NULL && options->parent.id != 0) return saker__spawn(rt, behavior, options, false, out);
    saker_spawn_options top_level = options != NULL ? *options : (saker_spawn_options){0};
    top_level.parent = rt->user;
    return saker__spawn(rt, behavior, &top_level, false, out);
}
