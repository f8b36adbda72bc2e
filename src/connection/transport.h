/* transport.h: bytes to and from a non-blocking socket, in the clear or through TLS. */
#ifndef CONNECTION_TRANSPORT_H
#define CONNECTION_TRANSPORT_H

#include <openssl/types.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/slice.h"

/* The size of a TLS record. A read with this much room leaves no decrypted bytes inside OpenSSL, so polling
 * the socket is enough to learn of more input. */
enum { TRANSPORT_LEAST_READ = 16 << 10 };

/* Returned in place of a byte count. A read that returns 0 has met the end of the input. */
enum { TRANSPORT_WANTS_READ = -1, TRANSPORT_WANTS_WRITE = -2, TRANSPORT_BROKEN = -3, TRANSPORT_BAD_TLS = -4 };

/* A server's context from PEM files, or NULL. */
SSL_CTX *tls_context_create(const char *certificate, const char *key, struct error *error);
/* NULL when out of memory. */
SSL *tls_accept(SSL_CTX *context, int fd);
/* Why this thread last got TRANSPORT_BAD_TLS. */
const char *tls_cause(void);

/* `tls` is NULL for plain TCP. */
ssize_t transport_read(int fd, SSL *tls, char *into, size_t room);
/* After a short write, offer the same bytes again, with any more after them. */
ssize_t transport_write(int fd, SSL *tls, struct slice bytes);
/* Frees the TLS session. With `notify_peer`, it first tries to send close_notify. */
void tls_finish(SSL *tls, bool notify_peer);

#endif
