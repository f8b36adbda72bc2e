/* client.c: what a codec may ask of its connection besides building requests: logins, logs and traces. */
#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "connection/pipeline.h"

enum { LOG_LINES_A_SECOND = 20, LONGEST_LOGGED = 600, ADDRESS_SIZE = 64 };

bool client_is_ending(const struct client *client)
{
    return client->batch.impatient || frontend_of(client->service)->draining;
}

uint64_t client_id(const struct client *client)
{
    return pipeline_of(client)->id;
}

static bool try_count_log_line(struct frontend_worker *worker)
{
    int64_t second = clock_monotonic_ms() / SECOND_MS;
    if (second != worker->log_second) {
        if (worker->log_lines > LOG_LINES_A_SECOND)
            log_warn("left out %lld lines about clients", (long long)worker->log_lines - LOG_LINES_A_SECOND);
        worker->log_second = second;
        worker->log_lines = 0;
    }
    return ++worker->log_lines <= LOG_LINES_A_SECOND;
}

void pipeline_log(const struct pipeline *pipeline, enum log_level level, struct slice text)
{
    if (pipeline->fd < 0) return;
    char host[ADDRESS_SIZE] = "gone", peer_port[ADDRESS_SIZE] = "0";
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    if (getpeername(pipeline->fd, (struct sockaddr *)&peer, &size) == 0)
        getnameinfo((struct sockaddr *)&peer, size, host, sizeof host, peer_port, sizeof peer_port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    log_write(level, "%s client %s port %s: %.*s", pipeline_protocol(pipeline)->name, host, peer_port,
              SLICE_ARGS(text));
}

PRINTF_LIKE(2, 0) static void log_mistake(const struct pipeline *pipeline, const char *format, va_list args)
{
    char text[LONGEST_LOGGED];
    vsnprintf(text, sizeof text, format, args);
    pipeline_log(pipeline, LOG_LEVEL_WARN, slice_of(text));
}

void client_log(const struct client *client, const char *format, ...)
{
    const struct pipeline *pipeline = pipeline_of(client);
    if (pipeline->fd < 0 || !try_count_log_line(pipeline->worker)) return;
    va_list args;
    va_start(args, format);
    log_mistake(pipeline, format, args);
    va_end(args);
}

/* False if it has been noted before, or there is no room left. */
static bool try_note_mistake(struct frontend *frontend, struct slice name)
{
    uint64_t hash = hash_bytes(name, 0) | 1;
    for (size_t i = 0; i < MISTAKES_LOGGED_MAX; i++) {
        uint64_t noted = frontend->mistakes_logged[i];
        if (!noted && atomic_compare_exchange_strong(&frontend->mistakes_logged[i], &noted, hash))
            return true;
        if (noted == hash) break;
    }
    return false;
}

void client_log_once(const struct client *client, struct slice name, const char *format, ...)
{
    const struct pipeline *pipeline = pipeline_of(client);
    if (pipeline->fd < 0 || !try_note_mistake(pipeline->worker->frontend, name)) return;
    va_list args;
    va_start(args, format);
    log_mistake(pipeline, format, args);
    va_end(args);
}

void client_trace(struct client *client, struct slice traceparent)
{
    static const char shape[] = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
    if (pipeline_of(client)->trace_id || traceparent.size < sizeof shape - 1) return;
    for (size_t i = 0; shape[i]; i++) {
        char byte = traceparent.data[i];
        bool is_hex = (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'f');
        if (shape[i] == '-' ? byte != '-' : !is_hex) return;
    }
    pipeline_of(client)->trace_id =
        client_copy(client, (struct slice){traceparent.data + 3, TRACE_ID_SIZE}).data;
}

uint64_t pipeline_trace(const struct pipeline *pipeline)
{
    char half[TRACE_ID_SIZE / 2 + 1] = "";
    memcpy(half, pipeline->trace_id + TRACE_ID_SIZE / 2, TRACE_ID_SIZE / 2);
    return strtoull(half, NULL, 16);
}

bool client_needs_token(const struct client *client)
{
    return pipeline_tokens(pipeline_of(client)) != NULL;
}

bool client_is_logged_in(const struct client *client)
{
    return pipeline_of(client)->token || !client_needs_token(client);
}

bool client_sees_all_queues(const struct client *client)
{
    const struct token *token = pipeline_of(client)->token;
    return token ? !token->patterns.size : !client_needs_token(client);
}

static bool set_token(struct client *client, const struct token *token)
{
    pipeline_of(client)->token = token;
    if (token)
        pipeline_of(client)->has_logged_in = true;
    else
        client_log(client, "its credentials match no token");
    return token != NULL;
}

bool client_login(struct client *client, struct slice secret)
{
    const struct tokens *tokens = frontend_of(client->service)->tokens;
    return !tokens || set_token(client, tokens_find(tokens, secret));
}

bool client_login_signed(struct client *client, struct slice name,
                         bool (*verify)(struct slice secret, void *argument), void *argument)
{
    const struct tokens *tokens = frontend_of(client->service)->tokens;
    if (!tokens) return true;
    const struct token *token = tokens_find_named(tokens, name);
    return set_token(client, token && verify(token->secret, argument) ? token : NULL);
}

void client_logout(struct client *client)
{
    pipeline_of(client)->token = NULL;
}
