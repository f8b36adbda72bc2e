#include "connection/requests.h"

#include <assert.h>

#include "connection/pipeline.h"

enum { MOST_IN_BATCH = 1 << 28, MOST_GUESSED = 160 }; /* Requests, or operations. */

static size_t block_size(size_t requests, size_t ops)
{
    return requests * sizeof(struct request) + ops * sizeof(struct op);
}

static struct op *ops_in(struct request *block, size_t requests)
{
    return (struct op *)(void *)(block + requests);
}

/* Frees the block of requests and operations, and replaces it with another or with NULL. */
static void swap_block(struct client *client, struct request *block, size_t requests, size_t ops)
{
    if (client->requests)
        pool_put(&pipeline_of(client)->worker->pool, client->requests,
                 block_size(client->request_capacity, client->op_capacity));
    client->requests = block;
    client->batch.ops = block ? ops_in(block, requests) : NULL;
    client->request_capacity = (uint32_t)requests;
    client->op_capacity = (uint32_t)ops;
}

void requests_free(struct client *client)
{
    swap_block(client, NULL, 0, 0);
    client->request_count = client->batch.count = client->batch.done = 0;
    client->batch.reply_wanted = 0;
}

/* A capacity with room for `more` items, and for as many as the unparsed input will need if it is like the
 * part already parsed. */
static size_t plan_capacity(const struct pipeline *pipeline, size_t used, size_t more)
{
    if (!used || !pipeline->start) return used + MAX(used, more);
    size_t guess = used * pipeline->end / pipeline->start;
    return MAX(used + MAX(used, more), MIN(guess + guess / 4, MAX(used * 4, MOST_GUESSED)));
}

bool client_make_room(struct client *client, size_t requests, size_t ops)
{
    struct pipeline *pipeline = pipeline_of(client);
    /* A lone request may wait for long, so it gets no more room than it needs. Its operations may be added
     * later. */
    requests = requests ? plan_capacity(pipeline, client->request_count, requests) : 0;
    requests = MAX(requests, client->request_capacity);
    ops = MAX(plan_capacity(pipeline, client->batch.count, MAX(ops, 1)), client->op_capacity);
    struct request *block = MAX(requests, ops) <= MOST_IN_BATCH
                                ? pool_get(&pipeline->worker->pool, block_size(requests, ops))
                                : NULL;
    if (!block) {
        client_out_of_memory(client);
        return false;
    }
    if (client->requests) {
        memcpy(block, client->requests, client->request_count * sizeof *block);
        memcpy(ops_in(block, requests), client->batch.ops, client->batch.count * sizeof *client->batch.ops);
    }
    swap_block(client, block, requests, ops);
    return true;
}

struct op *request_continue(struct client *client, struct request *request, size_t count)
{
    struct frontend_worker *worker = pipeline_of(client)->worker;
    assert(worker->next && !worker->next->block && request == client_newest(client));
    struct request *block =
        count <= MOST_IN_BATCH ? pool_get(&worker->pool, block_size(client->request_count, count)) : NULL;
    if (!block) {
        client_out_of_memory(client);
        return NULL;
    }
    *worker->next = (struct continuation){block, (uint32_t)count};
    return zero_ops(ops_in(block, client->request_count), count);
}

void requests_continue(struct client *client, const struct continuation *next)
{
    next->block[client->request_count - 1] = *client_newest(client);
    swap_block(client, next->block, client->request_count, next->op_count);
    client->batch.count = client_newest(client)->op_count = next->op_count;
    client->batch.done = 0;
}
