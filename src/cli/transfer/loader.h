/* loader.h: the sink that stores into a server, in order and in batches. When the server refuses something,
 * all that came before it has been stored, and nothing after. */
#ifndef CLI_TRANSFER_LOADER_H
#define CLI_TRANSFER_LOADER_H

#include "cli/client/api.h"
#include "cli/transfer/sink.h"
#include "queue/op.h"

struct loader {
    struct sink sink;
    int64_t stored, duplicates, keys_dropped;
    bool refused;           /* The server refused or was unreachable. `api` has the exit status. */
    bool has_undeliverable; /* Some message will expire before it falls due. */
    bool lossy;             /* The source passed over input that may have held messages. */

    struct api *api;
    bool allow_fanout;
    char queue[QUEUE_NAME_MAX + 1]; /* That the batch is for. */
    bool inspected, dedupe_per_group;
    json_t *known; /* `dedupe_per_group` for each queue inspected since settings last changed. */
    struct buffer drafts, request;
    struct {
        size_t start;
        int64_t position;
    } batch[API_LARGEST_BATCH + 1];
    size_t count;
    uint8_t *keys_seen;
};

/* NULL when out of memory. */
struct loader *loader_create(struct api *api, bool allow_fanout);
/* Stores what is still held. */
MUST_CHECK bool loader_flush(struct loader *loader, struct error *error);
void loader_free(struct loader *loader);

#endif
