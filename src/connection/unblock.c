#include "connection/unblock.h"

#include "connection/access.h"

static struct request *request_of(const struct connection *asker)
{
    return client_newest(&asker->pipeline.client);
}

static void send_as(struct connection *asker, enum message_type type, saker_ref to)
{
    saker_msg *msg = &asker->pipeline.client.batch.msg;
    saker_msg_init(msg, type, NULL);
    saker_send(connection_frontend(asker)->service.runtime, to, msg);
}

static void answer(struct connection *asker, bool done)
{
    request_of(asker)->unblock.done = done;
    send_as(asker, RESUME, asker->pipeline.client.batch.reply_to);
}

void unblock_ask(struct connection *asker)
{
    const struct frontend *frontend = connection_frontend(asker);
    unsigned worker = worker_of_connection(frontend, request_of(asker)->unblock.client_id);
    asker->suspended = true;
    send_as(asker, UNBLOCK, frontend->workers[worker].supervisor);
}

static bool can_unblock(const struct pipeline *asker, const struct connection *waiter)
{
    return waiter->pipeline.port == asker->port && waiter->pipeline.client.batch.has_waited &&
           !waiter->has_unblocker &&
           (!client_needs_token(&asker->client) || access_may_unblock(asker->token, waiter->pipeline.token));
}

void unblock_begin(struct frontend_worker *worker, saker_msg *msg)
{
    struct connection *asker = connection_of(CONTAINER_OF(msg, struct batch, msg));
    const struct request *request = request_of(asker);
    struct connection *waiter = LIST_FIRST(&worker->connections);
    while (waiter && waiter->pipeline.id != request->unblock.client_id) waiter = LIST_NEXT(waiter, link);
    if (!waiter || !can_unblock(&asker->pipeline, waiter)) {
        answer(asker, false);
        return;
    }
    waiter->has_unblocker = true;
    /* The asker's batch is not in a store, so its link is free. */
    LIST_INSERT_HEAD(&worker->unblockers, &asker->pipeline.client.batch, set_link);
    store_unblock(worker->frontend->service.store, &waiter->pipeline.client.batch, request->unblock.as_error);
}

void unblock_finish(struct connection *waiter)
{
    struct batch *batch = &waiter->pipeline.client.batch;
    struct batch *asking = LIST_FIRST(&waiter->pipeline.worker->unblockers);
    while (request_of(connection_of(asking))->unblock.client_id != waiter->pipeline.id)
        asking = LIST_NEXT(asking, set_link);
    LIST_REMOVE(asking, set_link);
    answer(connection_of(asking), batch->unblocking == UNBLOCK_DONE);
    batch->unblocking = UNBLOCK_NONE;
    waiter->has_unblocker = false;
}
