#include "connection/transport.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

const char *tls_cause(void)
{
    unsigned long code = ERR_peek_error();
    const char *words =
        ERR_SYSTEM_ERROR(code) ? strerrordesc_np(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return words ? words : "unknown error";
}

SSL_CTX *tls_context_create(const char *certificate, const char *key, struct error *error)
{
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context) {
        error_set(error, "cannot set up TLS: %s", tls_cause());
        return NULL;
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Every protocol here frames its own requests, so a missing close_notify can truncate nothing. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF); /* Session tickets need no cache. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");         /* Never prompt for a pass phrase. */

    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
        error_set(error, "cannot use %s as a PEM certificate: %s", certificate, tls_cause());
    else if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
             SSL_CTX_check_private_key(context) != 1)
        error_set(error, "cannot use %s as the certificate's unencrypted PEM key: %s", key, tls_cause());
    else
        return context;
    ERR_clear_error();
    SSL_CTX_free(context);
    return NULL;
}

SSL *tls_accept(SSL_CTX *context, int fd)
{
    SSL *tls = SSL_new(context);
    if (tls && SSL_set_fd(tls, fd) == 1) {
        SSL_set_accept_state(tls);
        return tls;
    }
    SSL_free(tls);
    return NULL;
}

void tls_finish(SSL *tls, bool notify_peer)
{
    if (notify_peer && SSL_is_init_finished(tls)) SSL_shutdown(tls);
    SSL_free(tls);
}

static ssize_t tls_outcome(const SSL *tls)
{
    switch (SSL_get_error(tls, 0)) {
    case SSL_ERROR_ZERO_RETURN: return 0;
    case SSL_ERROR_WANT_READ: return TRANSPORT_WANTS_READ;
    case SSL_ERROR_WANT_WRITE: return TRANSPORT_WANTS_WRITE;
    case SSL_ERROR_SSL: return TRANSPORT_BAD_TLS;
    default: return TRANSPORT_BROKEN;
    }
}

static ssize_t socket_outcome(ssize_t result, ssize_t blocked)
{
    if (result >= 0) return result;
    return errno == EAGAIN || errno == EINTR ? blocked : TRANSPORT_BROKEN;
}

ssize_t transport_read(int fd, SSL *tls, char *into, size_t room)
{
    if (!tls) return socket_outcome(recv(fd, into, room, 0), TRANSPORT_WANTS_READ);
    ERR_clear_error();
    size_t total = 0;
    for (size_t got; room - total >= TRANSPORT_LEAST_READ; total += got) {
        if (SSL_read_ex(tls, into + total, room - total, &got) == 1) continue;
        ssize_t outcome = tls_outcome(tls);
        /* An end of input is reported again by the next read; a failed session must not be used again. */
        if (!total || outcome <= TRANSPORT_BROKEN) return outcome;
        break;
    }
    return (ssize_t)total;
}

ssize_t transport_write(int fd, SSL *tls, struct slice bytes)
{
    if (!tls) return socket_outcome(send(fd, bytes.data, bytes.size, MSG_NOSIGNAL), TRANSPORT_WANTS_WRITE);
    ERR_clear_error();
    size_t total = 0;
    for (size_t sent; total < bytes.size; total += sent) {
        if (SSL_write_ex(tls, bytes.data + total, bytes.size - total, &sent) == 1) continue;
        if (tls_outcome(tls) != TRANSPORT_WANTS_WRITE) return TRANSPORT_BROKEN;
        return total ? (ssize_t)total : TRANSPORT_WANTS_WRITE;
    }
    return (ssize_t)total;
}
