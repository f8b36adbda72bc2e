/* sim_engine.h: an engine behind a simulated network, for nodes on simulated runtimes.
 *
 * Commands run at once on the real server of redis_process.h, so the script that fences is the real one. The
 * clock, the pub/sub and the replica are simulated. One exists at a time, as each empties the server. */
#ifndef STORE_SIM_ENGINE_H
#define STORE_SIM_ENGINE_H

#include "store/sim_bus.h"

/* Each befalls one call in so many, or none if 0. */
struct call_faults {
    uint32_t failures; /* Before or after it took effect, or it takes effect later. */
    uint32_t retries;  /* It runs twice; the first copy may also arrive later. */
    uint32_t stalls;   /* Of writes: the node hangs in it, before or after it took effect. */
};

/* Takes a safeguard out, to show that the tests notice. */
struct sabotage {
    const char *script_text, *replacement;
    bool hides_failovers;
};

struct sim_client;

struct sim_engine {
    struct dice dice;
    struct engine_url url;
    bool is_cluster;
    int64_t now;
    struct sim_pubsub pubsub;
    struct call_faults faults;
    /* Lets time pass for all but that client's node. */
    void (*stall)(struct sim_client *client);

    /* While it lags, the replica has one shard's keys as they were when it began to. */
    struct sim_replica {
        bool lags;
        unsigned shard;
        int64_t segments;      /* That have been appended to since, on any shard. */
        int64_t most_segments; /* If set, it is promoted rather than miss more. */
        int64_t calls_left;    /* If set, it is promoted at that call. */
        int64_t lost_writes;
        struct word latest_key;
    } replica;

    int64_t claims, refused_appends, failovers, lost_writes, failed_calls, late_calls;

    struct buffer script;
    bool hides_failovers;
    struct word catalog;
    struct late_call {
        struct arena arena;
        struct slice *words;
        size_t count;
        unsigned tag;
    } late;
};

/* One node's way to the engine. */
struct sim_client {
    struct engine engine;
    struct sim_engine *sim;
    int64_t failovers_seen;
    bool is_cut_off;
    bool is_recovering; /* From a claim until the test clears it, at the end of that step. */
};

void sim_engine_init(struct sim_engine *sim, uint64_t seed, bool is_cluster);
void sim_engine_free(struct sim_engine *sim);
void sim_engine_sabotage(struct sim_engine *sim, struct sabotage sabotage);
void sim_client_init(struct sim_client *client, struct sim_engine *sim);
/* From here on its calls fail, and its channels have no listener. */
void sim_client_cut_off(struct sim_client *client);

/* The id of the node that the catalog names, or 0. */
uint64_t sim_engine_owner(const struct sim_engine *sim);
/* A lone server has one shard, and a cluster several. The catalog is on shard 0. */
unsigned sim_engine_shards(const struct sim_engine *sim);
void sim_replica_lag(struct sim_engine *sim, unsigned shard);
/* A failover: it loses what the replica lacks, and ends every subscription. */
void sim_replica_promote(struct sim_engine *sim);

#endif
