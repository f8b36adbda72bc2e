/* fleet.h: nodes that share a simulated engine, each on a simulated runtime and with a clock of its own.
 * A seed decides the order of all that happens. Time passes only when nothing else can. */
#ifndef STORE_FLEET_H
#define STORE_FLEET_H

#include "store/engine/engine_store.h"
#include "store/sim_engine.h"
#include "support/reply_limit.h"

enum { NODES = 3, CONNECTIONS = 4 /* To each node. */ };

struct fleet_connection {
    struct batch batch;
    bool out;
    struct reply_limit limit;
};

struct fleet_node {
    struct fleet *fleet;
    struct sim_client client;
    saker_runtime *runtime;
    struct store *store; /* NULL while it is down. */
    int64_t paused_until;
    bool is_stepping, is_closing;
    struct fleet_connection connections[CONNECTIONS];
};

struct fleet {
    struct dice dice;
    struct sim_engine engine;
    struct local_store_options options;
    struct rulebook *(*make_rulebook)(void);
    struct fleet_node nodes[NODES];
    uint64_t boots;
    bool has_failed_node; /* One has stopped by itself. */
    int64_t stalls, mishaps;
    int64_t steps_to_mishap; /* If set, a node is killed, closed or paused after that many. */
};

#define FOR_NODES(node, fleet)                                                                               \
    for (struct fleet_node *node = (fleet)->nodes; /* NOLINT(bugprone-macro-parentheses) */                  \
         (node) < (fleet)->nodes + NODES; (node)++)

/* With small segments and little memory, so that short tests reach every path. No node is started. */
struct fleet *fleet_create(uint64_t seed, bool is_cluster);
void fleet_destroy(struct fleet *fleet);
/* Starts each node that is down, with a new id. */
void fleet_start(struct fleet *fleet);
/* The node that the engine takes for the owner, if that is up. */
struct fleet_node *fleet_owner(struct fleet *fleet);
/* Any node that is up and not paused, other than that one. NULL if there is none. */
struct fleet_node *fleet_pick(struct fleet *fleet, const struct fleet_node *except);

/* Its connections' batches end in OP_UNAVAILABLE. */
void fleet_kill(struct fleet_node *node);
/* Begins an orderly stop. */
void fleet_close(struct fleet_node *node);
/* Its clock goes on meanwhile. With 0, it resumes. */
void fleet_pause(struct fleet_node *node, int64_t ms);
bool fleet_is_paused(const struct fleet_node *node);

/* False if no node had anything to do. */
bool fleet_step(struct fleet *fleet);
void fleet_advance(struct fleet *fleet, int64_t ms);
/* Runs until one owner answers at once through every node that is running. False if none does, or if a node
 * has failed. */
MUST_CHECK bool fleet_settle(struct fleet *fleet);

/* Sends the operations and runs nothing. Their results last until the connection's next send. */
void fleet_send(struct fleet_node *node, size_t connection, struct op *ops, size_t count);
/* Runs until the connection has all of its results. */
void fleet_await(struct fleet_node *node, size_t index);
/* On the last connection. */
struct op fleet_do(struct fleet_node *node, struct op op);

#endif
