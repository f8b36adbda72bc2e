#include "store/engine/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_SIZE = 64 << 10, READS_AT_ONCE = 16, OUT_KEPT = 2 << 20, POLL_MS = 50, KEEPALIVE_SECONDS = 2 };

bool link_fail(struct link *link, int code, const char *format, ...)
{
    if (link->failed) return false;
    char why[sizeof link->error.text];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    error_set(&link->error, "%s:%d: %s", link->endpoint.host, link->endpoint.port, why);
    link->error.code = code;
    link->failed = true;
    return false;
}

static const char *tls_error(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return reason ? reason : "the connection was closed";
}

SSL_CTX *link_tls_context(const struct engine_url *url, struct error *error)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_client_method());
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION)) {
        error_set(error, "%s", tls_error());
    } else if (!(url->ca ? SSL_CTX_load_verify_file(tls, url->ca) : SSL_CTX_set_default_verify_paths(tls))) {
        error_set(error, "cannot read the URL's ca as PEM certificates: %s", tls_error());
    } else if (url->cert &&
               (SSL_CTX_use_certificate_chain_file(tls, url->cert) != 1 ||
                SSL_CTX_use_PrivateKey_file(tls, url->key ? url->key : url->cert, SSL_FILETYPE_PEM) != 1)) {
        error_set(error, "cannot read the URL's cert and key as PEM: %s", tls_error());
    } else {
        SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
        return tls;
    }
    SSL_CTX_free(tls);
    return NULL;
}

/* The timeout is counted in polls, so that a pause of this process is not held against the server. */
static bool wait_for(struct link *link, short events)
{
    for (int64_t waited = 0; !link->failed; waited += POLL_MS) {
        if (poll(&(struct pollfd){.fd = link->fd, .events = events}, 1, POLL_MS) > 0) return true;
        if (link->route && *link->route != link->server) link_fail(link, 0, "it is no longer the primary");
        if (waited >= link->timeout_ms) link_fail(link, 0, "no answer came in time");
    }
    return false;
}

/* Keepalives find a dead subscription, which is never written to. */
static bool connect_to(struct link *link, const struct addrinfo *address)
{
    int failure = 0, on = 1, seconds = KEEPALIVE_SECONDS;
    link->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (link->fd < 0 || setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        setsockopt(link->fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on) != 0 ||
        setsockopt(link->fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds) != 0 ||
        setsockopt(link->fd, IPPROTO_TCP, TCP_KEEPINTVL, &on, sizeof on) != 0 ||
        (connect(link->fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS) ||
        (wait_for(link, POLLOUT) &&
         getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) != 0))
        failure = errno;
    return failure ? link_fail(link, 0, "%s", strerror(failure)) : !link->failed;
}

static bool is_issued_for(X509 *certificate, const char *host)
{
    return host[0] && (X509_check_ip_asc(certificate, host, 0) == 1 ||
                       X509_check_host(certificate, host, 0, 0, NULL) == 1);
}

/* Sentinels and clusters give addresses, which certificates seldom hold. */
static void check_names(struct link *link, const char *name, const struct engine_url *url)
{
    X509 *certificate = SSL_get0_peer_certificate(link->tls);
    bool named =
        certificate && (is_issued_for(certificate, link->endpoint.host) || is_issued_for(certificate, name));
    for (size_t i = 0; certificate && i < url->host_count; i++)
        named |= is_issued_for(certificate, url->hosts[i].host);
    if (!named)
        link_fail(link, ENGINE_UNFIT, "its TLS certificate is not trusted: it is for no host in the URL");
}

static void tls_handshake(struct link *link, SSL_CTX *tls, const char *name)
{
    struct in6_addr address;
    bool numeric = inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
    link->tls = SSL_new(tls);
    if (!link->tls || !SSL_set_fd(link->tls, link->fd) ||
        !(numeric || SSL_set_tlsext_host_name(link->tls, name)))
        link_fail(link, 0, "TLS failed: %s", tls_error());
    while (!link->failed) {
        ERR_clear_error();
        int outcome = SSL_get_error(link->tls, SSL_connect(link->tls));
        long verdict = SSL_get_verify_result(link->tls);
        if (outcome == SSL_ERROR_NONE) return;
        if (outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE)
            wait_for(link, outcome == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT);
        else if (verdict != X509_V_OK)
            link_fail(link, ENGINE_UNFIT, "its TLS certificate is not trusted: %s",
                      X509_verify_cert_error_string(verdict));
        else
            link_fail(link, 0, "TLS failed: %s", tls_error());
    }
}

void link_connect(struct link *link, SSL_CTX *tls, const char *name, const struct engine_url *url)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses = NULL;
    int status =
        getaddrinfo(link->endpoint.host, word_of("%d", link->endpoint.port).text, &hints, &addresses);
    link->fd = -1;
    if (status != 0) link_fail(link, 0, "%s", gai_strerror(status));
    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        if (link->fd >= 0) close(link->fd);
        link->failed = false;
        if (connect_to(link, address)) break;
    }
    if (addresses) freeaddrinfo(addresses);
    if (!(link->reader = redisReaderCreate())) link_fail(link, 0, "out of memory");
    if (tls && !link->failed) tls_handshake(link, tls, name[0] ? name : link->endpoint.host);
    if (tls && !link->failed) check_names(link, name, url);
}

void link_free(struct link *link)
{
    if (!link) return;
    SSL_free(link->tls);
    if (link->fd >= 0) close(link->fd);
    if (link->reader) redisReaderFree(link->reader);
    buffer_free(&link->out);
    free(link);
}

static void add_head(struct buffer *out, char type, size_t count)
{
    buffer_add_char(out, type);
    buffer_add_int(out, (int64_t)count);
    buffer_add(out, SLICE("\r\n"));
}

/* hiredis would copy a commit once more to format it. */
void link_add(struct link *link, const struct slice *words, size_t count)
{
    add_head(&link->out, '*', count);
    for (size_t i = 0; i < count; i++) {
        add_head(&link->out, '$', words[i].size);
        buffer_add(&link->out, words[i]);
        buffer_add(&link->out, SLICE("\r\n"));
    }
    if (link->out.failed) link_fail(link, 0, "out of memory");
}

/* The number of bytes moved: 0 if the socket is not ready, or the link has failed. */
static size_t transfer(struct link *link, char *bytes, size_t size, bool writing)
{
    if (link->failed) return 0;
    ssize_t moved;
    if (link->tls) {
        int part = (int)MIN(size, INT32_MAX);
        ERR_clear_error();
        moved = writing ? SSL_write(link->tls, bytes, part) : SSL_read(link->tls, bytes, part);
        int outcome = SSL_get_error(link->tls, (int)moved);
        if (moved <= 0 && outcome != SSL_ERROR_WANT_READ && outcome != SSL_ERROR_WANT_WRITE)
            link_fail(link, 0, "%s", tls_error());
    } else {
        moved = writing ? send(link->fd, bytes, size, MSG_NOSIGNAL) : recv(link->fd, bytes, size, 0);
        if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR))
            link_fail(link, 0, "%s", moved ? strerror(errno) : "the connection was closed");
    }
    return (size_t)MAX(moved, 0);
}

void link_write(struct link *link)
{
    for (size_t moved = 1; moved && link->written < link->out.size; link->written += moved)
        moved = transfer(link, link->out.data + link->written, link->out.size - link->written, true);
    if (link->written < link->out.size) return;
    if (link->out.capacity > OUT_KEPT) buffer_free(&link->out);
    link->written = link->out.size = 0;
}

void link_read(struct link *link)
{
    char bytes[READ_SIZE];
    for (int round = 0; round < READS_AT_ONCE; round++) {
        size_t size = transfer(link, bytes, sizeof bytes, false);
        if (size && redisReaderFeed(link->reader, bytes, size) != REDIS_OK)
            link_fail(link, 0, "out of memory");
        if (link->tls ? size == 0 : size < sizeof bytes) return;
    }
}

redisReply *link_next(struct link *link)
{
    void *reply = NULL;
    if (!link->failed && redisReaderGetReply(link->reader, &reply) != REDIS_OK)
        link_fail(link, ENGINE_UNFIT, "it does not answer as Redis: %s", link->reader->errstr);
    return reply;
}

redisReply *link_await(struct link *link)
{
    redisReply *reply;
    while (!(reply = link_next(link))) {
        link_write(link);
        if (!wait_for(link, link->out.size ? POLLIN | POLLOUT : POLLIN)) return NULL;
        link_read(link);
    }
    return reply;
}

redisReply *link_checked(struct link *link, redisReply *reply)
{
    if (!reply_is_error(reply, "")) return reply;
    /* The second is the answer of a primary that has just been demoted. */
    bool is_transient = reply_is_error(reply, "ERR max number") || reply_is_error(reply, "ERR WAIT");
    bool is_permanent =
        reply_is_error(reply, "ERR") || reply_is_error(reply, "NOPERM") || reply_is_error(reply, "WRONG");
    if (reply_is_error(reply, "NOAUTH"))
        link_fail(link, ENGINE_UNFIT, "it needs a password: put it in the URL, as in redis://:PASSWORD@HOST");
    link_fail(link, is_permanent && !is_transient ? ENGINE_UNFIT : 0, "%s", reply->str);
    freeReplyObject(reply);
    return NULL;
}
