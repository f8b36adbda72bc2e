/* setup.h: applies the settings' tokens, certificate and limits to the frontend, at start and at each reload.
 * Everything is read and checked before anything is applied, so a bad file changes nothing. */
#ifndef SERVER_SETUP_H
#define SERVER_SETUP_H

#include "server/listeners.h"
#include "store/engine/url.h"

/* A server's parts. */
struct server {
    int flag_count;
    char *const *flags;
    struct engine_url engine; /* The setting `store`, parsed; all zeros without it. */
    struct config config;     /* As at the start; a reload does not replace it. */
    struct frontend frontend;
    struct listeners listeners;
    int64_t descriptors; /* How many file descriptors connections may use. */
    int64_t shutdown_timeout;
};

/* The tokens and the certificate, as loaded from the files that the settings name. */
struct credentials {
    struct tokens *tokens;
    SSL_CTX *tls;
};

/* Reads the token and certificate files, and refuses to leave a public address open by accident. */
MUST_CHECK bool setup_load_credentials(const struct server *server, const struct config *config,
                                       struct credentials *credentials, struct error *error);
void setup_free_credentials(struct credentials *credentials);
void setup_logging(const struct config *config);
/* Takes the credentials over. */
void setup_apply(struct server *server, const struct config *config, struct credentials *credentials);
/* Reads everything again and applies what can change while the server runs. It blocks. */
MUST_CHECK bool setup_reload(struct server *server, struct error *error);

#endif
