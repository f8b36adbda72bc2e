#include "connection/frontend.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "connection/audit.h"

void frontend_init(struct frontend *frontend)
{
    *frontend = (struct frontend){
        .service = {.started_at = clock_wall_ms()},
        .tls_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    budget_init(&frontend->budget);
}

saker_status frontend_add_workers(struct frontend *frontend, unsigned worker_count)
{
    frontend->workers = calloc(worker_count, sizeof *frontend->workers);
    if (!frontend->workers) return SAKER_ENOMEM;
    for (; frontend->worker_count < worker_count; frontend->worker_count++) {
        struct frontend_worker *worker = &frontend->workers[frontend->worker_count];
        worker->frontend = frontend;
        worker->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
        if (worker->epoll_fd < 0) return -errno;
        for (size_t port = 0; port < PORT_COUNT; port++)
            pthread_mutex_init(&worker->stats[port].latency_lock, NULL);
    }
    return SAKER_OK;
}

void frontend_free(struct frontend *frontend)
{
    for (unsigned i = 0; i < frontend->worker_count; i++) {
        audit_end_period(&frontend->workers[i]);
        close(frontend->workers[i].epoll_fd);
        pool_free(&frontend->workers[i].pool);
        buffer_free(&frontend->workers[i].in);
        buffer_free(&frontend->workers[i].out);
    }
    free(frontend->workers);
    tokens_free(frontend->tokens);
    SSL_CTX_free(frontend->tls);
}

void frontend_set_tokens(struct frontend *frontend, struct tokens *tokens)
{
    if (!tokens || tokens_equal(tokens, frontend->tokens)) {
        tokens_free(tokens);
        return;
    }
    tokens->older = frontend->tokens;
    frontend->tokens = tokens;
}

void frontend_set_tls(struct frontend *frontend, SSL_CTX *context)
{
    if (!context) return;
    pthread_mutex_lock(&frontend->tls_lock);
    SSL_CTX_free(frontend->tls); /* Its connections hold references of their own. */
    frontend->tls = context;
    pthread_mutex_unlock(&frontend->tls_lock);
}

struct service_counters service_count(const struct service *service)
{
    const struct frontend *frontend = frontend_of(service);
    struct service_counters counters = {.connections = frontend->connections,
                                        .waiting = service->store->waiting_batches,
                                        .max_connections = frontend->limits.connections};
    for (unsigned i = 0; i < frontend->worker_count; i++) {
        for (const struct port_stats *stats = frontend->workers[i].stats;
             stats < frontend->workers[i].stats + PORT_COUNT; stats++) {
            counters.connections_total += stats->opened;
            counters.requests += stats->requests;
            counters.bytes_read += stats->bytes_read;
            counters.bytes_written += stats->bytes_written;
        }
    }
    return counters;
}

bool service_keep_input(struct service *service, size_t *held, size_t size)
{
    struct frontend *frontend = CONTAINER_OF(service, struct frontend, service);
    if (size <= POOL_UNCOUNTED) size = 0;
    int64_t more = (int64_t)size - (int64_t)*held;
    if (more > 0 && frontend->kept_input + more > frontend->budget.limit) return false;
    if (more) frontend->kept_input += more;
    *held = size;
    return true;
}

const char *service_unready(const struct service *service)
{
    if (frontend_of(service)->draining) return "the server is shutting down";
    if (service->store->failed) return "the store has failed";
    return service->store->ready ? NULL : "the store is not available";
}
