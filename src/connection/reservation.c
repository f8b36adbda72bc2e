#include "connection/reservation.h"

#include <stdlib.h>

static bool try_reserve(struct connection *connection, enum budget_use use, size_t size)
{
    struct frontend_worker *worker = connection->pipeline.worker;
    worker_report_buffers(worker);
    if (reservation_has_overdraft(connection, use))
        budget_note(&worker->pool.unreported, 0, size);
    else if (!budget_try_reserve(connection_budget(connection), use, size))
        return false;
    connection->reserved = (uint32_t)size;
    return true;
}

bool reservation_request(struct connection *connection, enum budget_use use, size_t size)
{
    size = MIN(size, UINT32_MAX);
    if (try_reserve(connection, use, size)) return true;
    struct budget_ticket *ticket = connection->ticket = malloc(sizeof *ticket);
    if (!ticket) {
        client_close_for_memory(&connection->pipeline.client);
        return false;
    }
    *ticket =
        (struct budget_ticket){.to = connection->pipeline.client.batch.reply_to, .use = use, .size = size};
    saker_msg_init(&ticket->msg, RESERVED, NULL);
    connection->suspended = true;
    budget_enqueue(connection_budget(connection), ticket);
    return false;
}

bool reservation_try_spare(struct connection *connection, size_t size)
{
    const struct budget *budget = connection_budget(connection);
    return !budget->waiting && budget->used + (int64_t)size <= budget->limit / 2 &&
           try_reserve(connection, BUDGET_REPLY, size);
}

bool reservation_accept(struct connection *connection)
{
    struct budget_ticket *ticket = connection->ticket;
    connection->reserved = (uint32_t)ticket->size;
    if (ticket->is_overdraft) connection->overdrafts |= 1U << ticket->use;
    free(ticket);
    connection->ticket = NULL;
    connection->suspended = false;
    return connection->reserved > 0;
}

void reservation_cancel(struct connection *connection)
{
    if (connection->ticket) budget_cancel(connection_budget(connection), connection->ticket);
}

void reservation_release(struct connection *connection)
{
    budget_note(&connection->pipeline.worker->pool.unreported, connection->reserved, 0);
    connection->reserved = 0;
}
