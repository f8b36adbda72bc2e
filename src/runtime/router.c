/* router.c: routers. A router is an actor whose cell has LIMIT_ROUTER, which makes each sender pick a routee
 * itself rather than queue the message.
 *
 * Senders read the list of routees under the cell's lock, and release it before they send or call the
 * program's callbacks. The router actor supervises a pool's routees, and watches all routees so as to remove
 * those that stop. */
#include "cell.h"

#include <string.h>

enum { MSG_WATCH_ROUTEE = SAKER_MSG_RESERVED };

#define COUNTING_LIMIT (LIMIT_ROUTER - 1) /* Never reached, but makes a mailbox keep count. */

struct router {
    saker_behavior behavior; /* Its own, since the supervision varies. */
    saker_router_options options;
    saker_actor *cell; /* Set by lock_router. */
    struct refs routees;
    size_t next_index;
};

struct gather {
    saker_ref asker;
    uint64_t timeout_ms;
};

/* Locks the router's cell, or returns NULL. */
static struct router *lock_router(saker_runtime *rt, saker_ref ref)
{
    saker_actor *cell = cell_lock(rt, ref);
    if (cell == NULL) return NULL;
    if (LOAD_RELAXED(cell->limit) != LIMIT_ROUTER) {
        spin_unlock(&cell->lock);
        return NULL;
    }
    struct router *router = cell->state;
    router->cell = cell;
    return router;
}

static void unlock_router(struct router *router)
{
    spin_unlock(&router->cell->lock);
}

static size_t index_of(const struct router *router, saker_ref routee)
{
    size_t index = 0;
    while (index < router->routees.count && router->routees.items[index].id != routee.id) index++;
    return index;
}

static bool append(struct router *router, saker_ref routee)
{
    if (!refs_reserve(&router->routees, 1)) return false;
    router->routees.items[router->routees.count++] = routee;
    return true;
}

saker_status saker_router_add(saker_runtime *rt, saker_ref ref, saker_ref routee)
{
    const saker_actor *cell = cell_find(rt, routee);
    if (cell != NULL && LOAD_RELAXED(cell->limit) == LIMIT_ROUTER)
        return SAKER_EINVAL; /* Routes could then loop. */
    struct router *router = lock_router(rt, ref);
    if (router == NULL) return SAKER_EGONE;
    bool added = index_of(router, routee) < router->routees.count || append(router, routee);
    unlock_router(router);
    saker_status status = added ? saker_tell(rt, ref, MSG_WATCH_ROUTEE, (int64_t)routee.id) : SAKER_ENOMEM;
    if (status != SAKER_OK) saker_router_remove(rt, ref, routee);
    return status;
}

void saker_router_remove(saker_runtime *rt, saker_ref ref, saker_ref routee)
{
    struct router *router = lock_router(rt, ref);
    if (router == NULL) return;
    size_t index = index_of(router, routee);
    if (index < router->routees.count) {
        router->routees.count--;
        memmove(&router->routees.items[index], &router->routees.items[index + 1],
                (router->routees.count - index) * sizeof routee);
    }
    unlock_router(router);
}

size_t saker_routees(saker_runtime *rt, saker_ref ref, saker_ref *routees, size_t capacity)
{
    struct router *router = lock_router(rt, ref);
    if (router == NULL) return 0;
    size_t count = router->routees.count;
    for (size_t i = 0; i < smaller(count, capacity); i++) routees[i] = router->routees.items[i];
    unlock_router(router);
    return count;
}

/* The score for smallest-mailbox routing: 0 if idle, then by mailbox length, then suspended. */
static uint64_t mailbox_load(saker_runtime *rt, saker_ref routee)
{
    const saker_actor *cell = cell_find(rt, routee);
    if (cell == NULL) return UINT64_MAX;
    uint64_t counted = LOAD_RELAXED(cell->counted);
    if (LOAD_RELAXED(cell->signals) & (MARK_SUSPENDED | MARK_REPORTED | MARK_STOPPING))
        return UINT32_MAX + counted;
    return LOAD_RELAXED(cell->mailbox) == MAILBOX_IDLE && counted == 0 ? 0 : 1 + counted;
}

static saker_ref choose(saker_runtime *rt, struct router *router, uint64_t key)
{
    saker_routing routing = router->options.routing;
    if (router->routees.count == 0) return NOBODY;
    size_t first = routing == SAKER_ROUTE_RANDOM ? saker__random(rt) : router->next_index++;
    saker_ref best = NOBODY;
    uint64_t best_score = UINT64_MAX;
    for (size_t i = 0; i < router->routees.count && best_score > 0; i++) {
        saker_ref routee = router->routees.items[(first + i) % router->routees.count];
        if (!saker_alive(rt, routee)) continue; /* It has stopped, and is not yet removed. */
        /* Rendezvous hashing: as stable as a ring, more even, and with no table to rebuild. */
        uint64_t score = routing == SAKER_ROUTE_CONSISTENT_HASH    ? mix64(key ^ mix64(routee.id))
                         : routing == SAKER_ROUTE_SMALLEST_MAILBOX ? mailbox_load(rt, routee)
                                                                   : 0;
        if (score < best_score) {
            best = routee;
            best_score = score;
        }
    }
    return best;
}

static saker_msg *copy_header(saker_runtime *rt, const saker_msg *msg)
{
    return saker_msg_copy(rt, msg, sizeof *msg);
}

static bool is_control(const saker_msg *msg)
{
    return msg->type == SAKER_MSG_POISON || msg->type == SAKER_MSG_KILL;
}

/* Sends a copy to every routee, or to none. msg stays the caller's. */
static saker_status send_copies(saker_runtime *rt, saker_ref ref, const saker_msg *msg, saker_ref sender)
{
    struct router *router = lock_router(rt, ref);
    if (router == NULL) return SAKER_EGONE;
    saker_msg *(*copy)(saker_runtime *, const saker_msg *) =
        is_control(msg) ? copy_header : router->options.copy;
    size_t count = router->routees.count;
    saker_ref *routees = count > 0 ? malloc(count * sizeof *routees) : NULL;
    if (routees != NULL) memcpy(routees, router->routees.items, count * sizeof *routees);
    unlock_router(router);
    if (routees == NULL) return count == 0 ? SAKER_EGONE : SAKER_ENOMEM;

    struct fifo copies = {NULL};
    saker_status status = copy != NULL ? SAKER_OK : SAKER_EINVAL;
    for (size_t i = 0; i < count && status == SAKER_OK; i++) {
        saker_msg *one = copy(rt, msg);
        if (one != NULL) fifo_push(&copies, one);
        if (one == NULL) status = SAKER_ENOMEM;
    }
    for (size_t i = 0; i < count && copies.newest != NULL; i++) {
        saker_msg *one = fifo_pop(&copies);
        one->sender = sender;
        if (status == SAKER_OK) {
            saker_forward(rt, routees[i], one);
        } else {
            msg_release(rt, one);
        }
    }
    free(routees);
    return status;
}

saker_status saker_broadcast(saker_runtime *rt, saker_ref router, saker_msg *msg)
{
    saker_status status =
        send_copies(rt, router, msg, saker__current.rt == rt ? saker__current.self : NOBODY);
    saker_msg_free(rt, msg);
    return status;
}

static saker_status gather_start(saker_actor *self, void *state)
{
    const struct gather *gather = state;
    saker_status status = saker_timer_start(self, 0, gather->timeout_ms, SAKER_TIMER_ONCE);
    if (status == SAKER_OK) return SAKER_OK;
    saker_tell(saker_runtime_of(self), gather->asker, SAKER_MSG_FAILURE, status);
    return SAKER_STOP;
}

static saker_status gather_receive(saker_actor *self, void *state, saker_msg *msg)
{
    const struct gather *gather = state;
    if (msg->type == SAKER_MSG_TIMER) {
        saker_tell(saker_runtime_of(self), gather->asker, SAKER_MSG_FAILURE, SAKER_ETIMEOUT);
    } else {
        saker_forward(saker_runtime_of(self), gather->asker, msg);
    }
    return SAKER_STOP;
}

static saker_status scatter(saker_runtime *rt, saker_ref router, const saker_msg *msg, uint64_t timeout_ms)
{
    static const saker_behavior gatherer = {
        .receive = gather_receive, .start = gather_start, .state_size = sizeof(struct gather)};
    saker_spawn_options options = {.state = &(struct gather){msg->sender, timeout_ms}, .parent = rt->system};
    saker_ref gather = NOBODY;
    saker_status status = saker_spawn(rt, &gatherer, &options, &gather);
    if (status == SAKER_OK) status = send_copies(rt, router, msg, gather);
    if (status != SAKER_OK) saker_stop(rt, gather);
    return status;
}

static saker_status route_to_one(saker_runtime *rt, struct router *router, uint64_t key, saker_msg *msg)
{
    saker_ref routee = choose(rt, router, key);
    unlock_router(router);
    return saker__post(rt, routee, msg);
}

saker_status saker__route(saker_runtime *rt, saker_ref ref, saker_msg *msg)
{
    if (is_control(msg) || msg->type == MSG_WATCH_ROUTEE) return SAKER_UNHANDLED;
    struct router *router = lock_router(rt, ref);
    if (router == NULL) return SAKER_EGONE;
    saker_routing routing = router->options.routing;
    bool (*key_of)(const saker_msg *, uint64_t *) = router->options.key;
    uint64_t timeout_ms = router->options.timeout_ms;
    bool to_all = routing == SAKER_ROUTE_BROADCAST || routing == SAKER_ROUTE_SCATTER_GATHER;
    if (!to_all && routing != SAKER_ROUTE_CONSISTENT_HASH) return route_to_one(rt, router, 0, msg);
    unlock_router(router);

    if (!to_all) {
        uint64_t key = 0;
        if (!key_of(msg, &key)) return SAKER_EINVAL;
        router = lock_router(rt, ref);
        return router != NULL ? route_to_one(rt, router, key, msg) : SAKER_EGONE;
    }
    saker_status status = routing == SAKER_ROUTE_BROADCAST ? send_copies(rt, ref, msg, msg->sender)
                                                           : scatter(rt, ref, msg, timeout_ms);
    if (status == SAKER_OK) msg_release(rt, msg);
    return status;
}

static saker_status router_receive(saker_actor *self, void *state, saker_msg *msg)
{
    const struct router *router = state;
    saker_runtime *rt = saker_runtime_of(self);
    if (msg->type == MSG_WATCH_ROUTEE) return saker_watch(self, (saker_ref){(uint64_t)saker_number(msg)});
    if (msg->type != SAKER_MSG_TERMINATED) return SAKER_UNHANDLED;
    saker_router_remove(rt, saker_self(self), msg->sender);
    bool pool_is_empty =
        router->options.behavior != NULL && saker_routees(rt, saker_self(self), NULL, 0) == 0;
    return pool_is_empty ? SAKER_STOP : SAKER_OK;
}

/* Leaves the pool running, so that the routees restart in place and keep their mail. */
static void router_pre_restart(saker_actor *self, void *state, saker_status cause, const saker_msg *msg)
{
    (void)self;
    (void)state;
    (void)cause;
    (void)msg;
}

static void router_release(void *state)
{
    struct router *router = state;
    saker_actor *cell = cell_at(saker__current.rt, (uint32_t)saker__current.self.id);
    spin_lock(&cell->lock);
    STORE_RELAXED(cell->limit, 0); /* No sender reaches the routees after this. */
    spin_unlock(&cell->lock);
    free(router->routees.items);
    free(router);
}

static bool valid(const saker_router_options *options)
{
    if (options->behavior != NULL && options->size == 0) return false;
    switch (options->routing) {
    case SAKER_ROUTE_ROUND_ROBIN:
    case SAKER_ROUTE_RANDOM:
    case SAKER_ROUTE_SMALLEST_MAILBOX: return true;
    case SAKER_ROUTE_CONSISTENT_HASH: return options->key != NULL;
    case SAKER_ROUTE_BROADCAST: return options->copy != NULL;
    case SAKER_ROUTE_SCATTER_GATHER: return options->copy != NULL && options->timeout_ms > 0;
    }
    return false;
}

static saker_status fill_pool(saker_runtime *rt, saker_ref router, const saker_router_options *options)
{
    saker_spawn_options routee_options = options->routee;
    routee_options.parent = router;
    routee_options.name = NULL;
    if (options->routing == SAKER_ROUTE_SMALLEST_MAILBOX && routee_options.mailbox_limit == 0) {
        routee_options.mailbox_limit = COUNTING_LIMIT;
    }
    saker_status status = SAKER_OK;
    for (unsigned i = 0; i < options->size && status == SAKER_OK; i++) {
        saker_ref routee = NOBODY;
        status = saker_spawn(rt, options->behavior, &routee_options, &routee);
        if (status == SAKER_OK) status = saker_router_add(rt, router, routee);
    }
    return status;
}

saker_status saker_router_spawn(saker_runtime *rt, const saker_router_options *options, saker_ref *out)
{
    static const saker_supervision escalate = {.directive = SAKER_DIRECTIVE_ESCALATE};
    if (!valid(options)) return SAKER_EINVAL;
    struct router *router = calloc(1, sizeof *router);
    if (router == NULL) return SAKER_ENOMEM;
    router->options = *options;
    router->behavior = (saker_behavior){
        .receive = router_receive,
        .pre_restart = router_pre_restart,
        .release = router_release,
        .supervision = options->supervision != NULL ? options->supervision : &escalate,
    };
    saker_spawn_options own = {.state = router,
                               .parent = options->parent.id != 0 ? options->parent : rt->user,
                               .name = options->name};
    saker_ref ref = NOBODY;
    saker_status status = saker__spawn(rt, &router->behavior, &own, true, &ref);
    if (status != SAKER_OK) {
        free(router);
        return status;
    }
    if (options->behavior != NULL) status = fill_pool(rt, ref, options);
    if (status != SAKER_OK) {
        saker_stop(rt, ref);
    } else if (out != NULL) {
        *out = ref;
    }
    return status;
}
