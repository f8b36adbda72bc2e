#include "connection/socket.h"

#include "connection/reservation.h"
#include "connection/transport.h"

enum {
    LARGEST_READ = 256 << 10,
    DIRECT_READ = 64 << 10, /* With this much room in the input's block, read straight into it. */
    READ_UNIT = 16 << 10,
    LARGE_READ = 3,          /* In those units. */
    LARGEST_WRITE = 4 << 20, /* The most that is sent from the output chain in one turn. */
    LARGEST_KEPT_OUTPUT = 4 << 20,
};

/* Returns the number of bytes read. */
static size_t read_some(struct connection *connection, char *into, size_t room)
{
    struct pipeline *pipeline = &connection->pipeline;
    ssize_t got = transport_read(pipeline->fd, connection->tls, into, room);
    connection->read_needs_write = got == TRANSPORT_WANTS_WRITE;
    if (got > 0) {
        counter_add(&pipeline_stats(pipeline)->bytes_read, got);
        if (crosses_progress_step(pipeline->end, pipeline->end + (size_t)got)) connection->slow_ticks = 0;
        connection->read_size = (uint8_t)(MIN(got, LARGEST_READ) / READ_UNIT);
        return (size_t)got;
    }
    if (got == TRANSPORT_BAD_TLS) client_log(&pipeline->client, "TLS failed: %s", tls_cause());
    if (got <= TRANSPORT_BROKEN) socket_abort(connection);
    if (got == 0) connection->input_ended = true;
    return 0;
}

/* Reads straight into the pipeline's block, which saves a copy. It is used when a large read is likely. */
static void read_direct(struct connection *connection)
{
    struct pipeline *pipeline = &connection->pipeline;
    size_t got = read_some(connection, pipeline->input + pipeline->end, pipeline_compact_input(pipeline));
    pipeline->end += (uint32_t)got;
    if (!pipeline->end)
        pipeline_drop_input(pipeline);
    else if (pipeline->end == got && got < READ_UNIT && !pipeline_move_input(pipeline, 0))
        client_close_for_memory(&pipeline->client);
}

/* Reading into the worker's buffer first lets the connection keep a block of just the right size. */
static void read_and_copy(struct connection *connection, size_t most)
{
    struct pipeline *pipeline = &connection->pipeline;
    char *into = buffer_reserve(&pipeline->worker->in, LARGEST_READ);
    size_t got = into ? read_some(connection, into, most) : 0;
    if (!into || (got && !pipeline_add_input(pipeline, (struct slice){into, got})))
        client_close_for_memory(&pipeline->client);
}

void socket_grow_input(struct connection *connection)
{
    reservation_release(connection);
    connection->slow_ticks = 0;
    if (!pipeline_grow_input(&connection->pipeline, TRANSPORT_LEAST_READ))
        client_close_for_memory(&connection->pipeline.client);
}

/* Reads no more than the input's block has room for, and reserves memory before it grows the block. */
static void read_within_budget(struct connection *connection, size_t room)
{
    struct pipeline *pipeline = &connection->pipeline;
    if (room < TRANSPORT_LEAST_READ) {
        if (!reservation_request(connection, BUDGET_INPUT,
                                 pipeline_grown_capacity(pipeline, TRANSPORT_LEAST_READ)))
            return;
        socket_grow_input(connection);
    }
    if (!pipeline->client.closing) read_direct(connection);
}

void socket_read(struct connection *connection)
{
    struct pipeline *pipeline = &connection->pipeline;
    bool is_full = budget_is_full(connection_budget(connection));
    size_t room = pipeline_compact_input(pipeline), most = is_full ? TRANSPORT_LEAST_READ : LARGEST_READ;
    bool expects_much = connection->read_size >= LARGE_READ && !pipeline->input && !is_full;
    if (room >= DIRECT_READ ||
        (expects_much && pipeline_move_input(pipeline, (connection->read_size + (size_t)1) * READ_UNIT)))
        read_direct(connection);
    else if (MAX(pipeline_unparsed(pipeline), pipeline->client.bytes_needed) < most)
        read_and_copy(connection, most);
    else
        read_within_budget(connection, room);
}

bool socket_discard_input(struct connection *connection)
{
    char *into = buffer_reserve(&connection->pipeline.worker->in, LARGEST_READ);
    ssize_t got = into ? transport_read(connection->pipeline.fd, NULL, into, LARGEST_READ) : 0;
    return got > 0 || got == TRANSPORT_WANTS_READ;
}

static size_t unsent_memory(const struct connection *connection)
{
    return connection->unsent ? connection->unsent->memory : 0;
}

void socket_abort(struct connection *connection)
{
    connection->broken = true;
    budget_note(&connection->pipeline.worker->pool.unreported, unsent_memory(connection), 0);
    output_chain_free(&connection->unsent);
}

/* Returns the number of bytes sent. */
static size_t send_some(struct connection *connection, struct slice bytes)
{
    ssize_t sent = transport_write(connection->pipeline.fd, connection->tls, bytes);
    if (sent <= TRANSPORT_BROKEN) connection->broken = true;
    if (sent <= 0) return 0;
    counter_add(&pipeline_stats(&connection->pipeline)->bytes_written, sent);
    return (size_t)sent;
}

static void send_chain(struct connection *connection)
{
    for (size_t total = 0; connection->unsent && total < LARGEST_WRITE;) {
        struct slice front = output_chain_front(connection->unsent);
        size_t sent = send_some(connection, front);
        output_chain_remove(&connection->unsent, sent);
        if (sent < front.size) return;
        total += sent;
    }
}

/* Queues what remains of `out`, whose first `sent` bytes have been sent, and sends from the output chain. */
static void flush_through_chain(struct connection *connection, struct buffer *out, size_t sent)
{
    bool had_unsent = connection->unsent;
    size_t memory_before = unsent_memory(connection);
    if (sent < out->size && !connection->broken)
        connection->broken = !output_chain_add(&connection->unsent, out, sent);
    if (had_unsent && !connection->broken) send_chain(connection);
    budget_note(&connection->pipeline.worker->pool.unreported, memory_before, unsent_memory(connection));
    if (connection->broken) socket_abort(connection);
}

void socket_flush(struct connection *connection)
{
    struct buffer *out = socket_output(connection);
    size_t sent = out->size && !connection->unsent ? send_some(connection, buffer_slice(out)) : 0;
    if (sent < out->size || connection->unsent) flush_through_chain(connection, out, sent);
    if (out->capacity > LARGEST_KEPT_OUTPUT) buffer_free(out);
    out->size = 0;
    out->failed = false;
}

void socket_refuse(struct connection *connection, enum refusal why)
{
    pipeline_refuse(&connection->pipeline, why, refusal_cause(why), socket_output(connection));
    socket_flush(connection);
}
