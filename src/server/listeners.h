/* listeners.h: the listening sockets, and the actor that accepts connections on them.
 * Sockets are bound early, so that a port in use is reported before a long recovery. They begin to listen
 * only once the store is up. */
#ifndef SERVER_LISTENERS_H
#define SERVER_LISTENERS_H

#include "connection/frontend.h"
#include "server/address.h"
#include "server/config.h"

struct listeners {
    struct frontend *frontend;
    struct listener {
        struct endpoint endpoint;
        int fd; /* Or -1. */
        saker_io *io;
    } sockets[PORT_COUNT];
};

void listeners_init(struct listeners *listeners, struct frontend *frontend);
/* Sets the frontend's ports and `loopback_only` from the settings. It opens nothing. */
MUST_CHECK bool listeners_plan(struct listeners *listeners, const struct config *config, struct error *error);
/* Whether the settings allow a planned listener whose protocol has no login. */
MUST_CHECK bool listeners_check_opt_in(const struct listeners *listeners, const struct config *config,
                                       bool has_tokens, struct error *error);
MUST_CHECK bool listeners_bind(struct listeners *listeners, int64_t peer_timeout_ms, struct error *error);
MUST_CHECK bool listeners_listen(struct listeners *listeners, struct error *error);
/* Says on standard output where they listen, and gives a line to try. */
void listeners_announce(const struct listeners *listeners);
/* The actor closes the ports when it stops. */
MUST_CHECK saker_status listeners_start(struct listeners *listeners, saker_ref parent, saker_ref *actor);
/* Closing twice is harmless. */
void listeners_close(struct listeners *listeners);

#endif
