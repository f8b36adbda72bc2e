/* engine_store.h: the store whose journal is in Valkey or Redis, which any number of nodes can share.
 *
 * One node at a time owns a journal and runs the local store over it. The others forward their batches to
 * that node through the engine, and take over when it is gone. docs/architecture.md has the reasoning. */
#ifndef STORE_ENGINE_ENGINE_STORE_H
#define STORE_ENGINE_ENGINE_STORE_H

#include "store/engine/engine.h"
#include "store/local/local_store.h"

/* The descriptors to reserve for connections to the engine: a few for each of a cluster's primaries, and for
 * each partition. */
static inline int64_t engine_store_descriptors(const struct engine_url *url)
{
    return 140 + 8 * url->partitions;
}

/* Connects, and waits until every partition is served. Of the options it uses `sync_ms`, `memory` and
 * `segment_size`. It takes the rulebook over, whatever the outcome; the URL must outlive the store. NULL on
 * failure. Call it from outside the runtime. */
struct store *engine_store_open(saker_runtime *runtime, const struct engine_url *url,
                                const struct local_store_options *options, struct rulebook *book,
                                struct error *error);

/* As engine_store_open, but on the caller's engine, and it returns at once. A `seed` in the options replaces
 * the node's random id. */
struct store *engine_store_start(saker_runtime *runtime, struct engine *engine,
                                 const struct local_store_options *options, struct rulebook *book,
                                 struct error *error);

#endif
