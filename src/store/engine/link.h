/* link.h: one pipelined connection to a server. hiredis parses the replies; the socket is handled here, as
 * the hiredis of Debian 12 has no TLS. A failure is kept in `error`, and all that follows it does nothing. */
#ifndef STORE_ENGINE_LINK_H
#define STORE_ENGINE_LINK_H

#include <openssl/ssl.h>
#include <sys/queue.h>

#include "store/engine/engine.h"

struct link {
    struct engine_endpoint endpoint;
    int64_t timeout_ms; /* How long the server may be silent while it is waited for. */
    /* Optional. A blocking wait also ends once `*route` no longer points to `server`, as after a failover. */
    struct engine_server *_Atomic const *route;
    struct engine_server *server;
    bool failed, is_checked;
    struct error error;
    SLIST_ENTRY(link) idle;

    int fd;
    SSL *tls;
    redisReader *reader;
    struct buffer out;
    size_t written;
};

/* For rediss://. */
SSL_CTX *link_tls_context(const struct engine_url *url, struct error *error);
/* Blocks. The certificate must be for the endpoint, for `name`, or for a host in the URL. */
void link_connect(struct link *link, SSL_CTX *tls, const char *name, const struct engine_url *url);
void link_free(struct link *link);
/* Returns false. `code` is ENGINE_UNFIT or 0. */
PRINTF_LIKE(3, 4) bool link_fail(struct link *link, int code, const char *format, ...);

/* These four never block. */
void link_add(struct link *link, const struct slice *words, size_t count);
void link_write(struct link *link);
void link_read(struct link *link);
/* NULL until a whole reply has been read. */
redisReply *link_next(struct link *link);

#define LINK_ADD(link, ...)                                                                                  \
    link_add(link, (struct slice[]){__VA_ARGS__}, COUNT_OF(((struct slice[]){__VA_ARGS__})))
#define LINK_ASK(link, ...) (LINK_ADD(link, __VA_ARGS__), link_checked(link, link_await(link)))

/* Blocks. Sends what has been added, and returns the next reply, or NULL. */
redisReply *link_await(struct link *link);
/* Returns the reply, unless it is an error: that is freed, and fails the link. */
redisReply *link_checked(struct link *link, redisReply *reply);

#endif
