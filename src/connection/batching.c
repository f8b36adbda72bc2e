#include "connection/batching.h"

#include <poll.h>

#include "connection/audit.h"
#include "connection/reply_memory.h"
#include "connection/socket.h"
#include "connection/unblock.h"

enum { MESSAGE_WEIGHT = 256 }; /* A put costs a worker about as much time as this many bytes of body. */

void batching_yield(struct connection *connection)
{
    struct batch *batch = &connection->pipeline.client.batch;
    connection->suspended = true;
    saker_msg_init(&batch->msg, RESUME, NULL);
    saker_send(connection_frontend(connection)->service.runtime, batch->reply_to, &batch->msg);
}

bool batching_is_abandoned(const struct batch *batch)
{
    struct pollfd peer = {.fd = connection_of(batch)->pipeline.fd, .events = POLLRDHUP};
    return poll(&peer, 1, 0) > 0;
}

void batching_stop_waiting(struct connection *connection)
{
    struct batch *batch = &connection->pipeline.client.batch;
    if (batch->impatient) return;
    if (connection->suspended && connection->may_wait)
        store_stop_waiting(connection_frontend(connection)->service.store, batch);
    else
        batch->impatient = true;
}

void batching_on_return(struct connection *connection)
{
    if (connection->admitted)
        admission_release(&connection_frontend(connection)->admission, connection->admitted);
    connection->admitted = 0;
    connection->suspended = false;
    if (connection->is_audited) audit_ops(&connection->pipeline, connection->pipeline.first_sent);
    connection->is_audited = false;
    if (connection->has_unblocker) unblock_finish(connection);
    reply_memory_on_return(connection);
}

void batching_send(struct connection *connection)
{
    struct batch *batch = &connection->pipeline.client.batch;
    if (connection->may_wait) {
        reservation_end_overdraft(connection, BUDGET_INPUT);
        connection->pipeline.owns_results |= !batch->arena.blocks;
    } else if (!batch->arena.blocks) {
        connection->pipeline.owns_results = false;
        batch->arena = pool_get_arena(&connection->pipeline.worker->pool);
    }
    connection->pipeline.first_sent = batch->done;
    batch->reply_limit = FREE_RESULTS;
    if (connection->has_large_replies) reply_memory_apply(connection);
    connection->suspended = true;
    if (store_submit(connection_frontend(connection)->service.store, batch)) return;
    for (; batch->done < batch->count; batch->done++) batch->ops[batch->done].status = OP_UNAVAILABLE;
    batch->session = NULL;
    batching_on_return(connection);
}

/* Returns the weight of the batch's puts, and sets `may_wait` and `is_audited`. Puts behind an operation that
 * may wait for a message are not counted, as they could hold their share of max_pending_puts for ever. */
static uint32_t scan_batch(struct connection *connection)
{
    const struct batch *batch = &connection->pipeline.client.batch;
    uint64_t weight = 0;
    for (const struct op *op = batch->ops + batch->done, *end = batch->ops + batch->count; op < end; op++) {
        if (op->kind == OP_PUT) {
            for (size_t i = op->count; i--;) weight += op->put.drafts[i].body.size + MESSAGE_WEIGHT;
        } else if (!op_is_delivery(op)) {
            connection->is_audited |= audit_covers(op);
        } else if (op->fetch.wait) {
            connection->may_wait = true;
            connection->is_audited |= op + 1 < end; /* The rest go unscanned, and may need a line. */
            break;
        }
    }
    return (uint32_t)MIN(weight, UINT32_MAX);
}

void batching_submit(saker_actor *self, struct connection *connection)
{
    struct pipeline *pipeline = &connection->pipeline;
    if (connection->has_large_replies && !reply_memory_reserve(connection)) return;
    uint32_t weight = scan_batch(connection);
    enum admission_verdict verdict = ADMISSION_NOW;
    if (weight)
        verdict = admission_request(&connection_frontend(connection)->admission, weight,
                                    pipeline->client.batch.reply_to, ADMITTED);
    if (verdict != ADMISSION_REFUSED) connection->admitted = weight;

    if (verdict == ADMISSION_NOW) {
        batching_send(connection);
    } else if (verdict == ADMISSION_LATER) {
        connection->suspended = true;
    } else if (!pipeline_protocol(pipeline)->is_http || !pipeline_shed_puts(pipeline)) {
        connection->suspended = true;
        if (saker_timer_start(self, TIMER_RETRY, RETRY_MS, SAKER_TIMER_ONCE) != SAKER_OK)
            batching_yield(connection);
    }
}

void batching_finish_reload(struct connection *connection, const char *failure)
{
    struct pipeline *pipeline = &connection->pipeline;
    const char *copy =
        failure ? client_copy(&pipeline->client, (struct slice){failure, strlen(failure) + 1}).data : NULL;
    client_newest(&pipeline->client)->reload_error = failure && !copy ? "out of memory" : copy;
    connection->suspended = false;
}

void batching_act(struct connection *connection)
{
    struct frontend *frontend = connection_frontend(connection);
    saker_runtime *runtime = frontend->service.runtime;
    struct request *request = &connection->pipeline.client.requests[connection->pipeline.answered];
    enum request_action action = request->action;
    request->action = ACTION_NONE;
    if (action == ACTION_UNBLOCK) {
        unblock_ask(connection);
        return;
    }
    client_audit(&connection->pipeline.client, request, action == ACTION_SHUTDOWN ? "shutdown" : "reload",
                 SLICE(""));
    if (action == ACTION_SHUTDOWN) {
        if (saker_tell(runtime, frontend->control, CONTROL_SHUTDOWN, 0) != SAKER_OK) socket_abort(connection);
        return;
    }
    struct reload_message *reload = saker_msg_new(runtime, CONTROL_RELOAD, sizeof *reload);
    connection->suspended = reload && saker_send(runtime, frontend->control, &reload->msg) == SAKER_OK;
    if (!connection->suspended) batching_finish_reload(connection, "out of memory");
}

static void log_slow(const struct connection *connection, int64_t took_ms)
{
    const struct pipeline *pipeline = &connection->pipeline;
    const struct op *first = pipeline->client.batch.count ? pipeline->client.batch.ops : NULL;
    /* A delivery from several queues names its queue in the results, which may have been freed. */
    bool has_name = first && !(op_is_delivery(first) && first->fetch.other_count);
    struct slice queue = has_name ? first->queue : SLICE("");
    struct slice trace = {pipeline->trace_id, pipeline->trace_id ? TRACE_ID_SIZE : 0};
    client_log(
        &pipeline->client,
        "slow request: total_ms=%lld admission_ms=%u store_ms=%lld requests=%u trace_id=%.*s queue=%.*s",
        (long long)took_ms, pipeline->admission_ms, (long long)took_ms - pipeline->admission_ms,
        pipeline->client.request_count, SLICE_ARGS(trace), SLICE_ARGS(slice_prefix(queue, QUEUE_NAME_MAX)));
}

/* The start of the next request would otherwise keep the whole of the overdrawn block. */
static void end_input_overdraft(struct connection *connection)
{
    struct pipeline *pipeline = &connection->pipeline;
    if (pipeline->input && !pipeline_move_input(pipeline, 0)) client_close_for_memory(&pipeline->client);
    reservation_end_overdraft(connection, BUDGET_INPUT);
}

void batching_end(struct connection *connection)
{
    struct pipeline *pipeline = &connection->pipeline;
    if (!connection->may_wait) {
        int64_t took = clock_monotonic_ns() - connection->since_ns;
        struct port_stats *stats = pipeline_stats(pipeline);
        pthread_mutex_lock(&stats->latency_lock);
        saker_histogram_record_many(&stats->latency, (uint64_t)took, pipeline->client.request_count);
        pthread_mutex_unlock(&stats->latency_lock);
        int64_t slow_ms = connection_frontend(connection)->limits.slow_request;
        if (slow_ms && took >= slow_ms * NS_PER_MS) log_slow(connection, took / NS_PER_MS);
    }
    connection->since_ns = pipeline->admission_ms = 0;
    connection->slow_ticks = 0;
    connection->may_wait = false;
    pipeline_clear(pipeline);
    if (connection->reserved) reservation_release(connection); /* Its requests were refused instead. */
    if (reservation_has_overdraft(connection, BUDGET_INPUT)) end_input_overdraft(connection);
}

bool batching_begin(struct connection *connection)
{
    struct pipeline *pipeline = &connection->pipeline;
    if (!pipeline_unparsed(pipeline) || pipeline->client.closing || connection_frontend(connection)->draining)
        return false;
    pipeline_parse(pipeline);
    if (!pipeline_is_busy(pipeline)) {
        if (!pipeline->client.closing && pipeline_is_overfull(pipeline))
            socket_refuse(connection, REFUSAL_TOO_LARGE);
        return false;
    }
    connection->since_ns = clock_monotonic_ns();
    if (pipeline->trace_id) saker_trace_set(pipeline_trace(pipeline));
    return true;
}
