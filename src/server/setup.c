#include "server/setup.h"

#include <openssl/ssl.h>

#include "base/log.h"
#include "base/text_file.h"
#include "connection/transport.h"
#include "store/engine/partitions.h"

enum { SHORTEST_SAFE_SECRET = 16 };

static bool load_tokens(const struct config *config, struct tokens **tokens, struct error *error)
{
    if (!config->token && !config->token_file) return true;
    *tokens = tokens_create();
    if (!*tokens) return error_set(error, "out of memory");
    if (config->token && !tokens_add_secret(*tokens, slice_of(config->token), error)) return false;
    struct buffer text = {0};
    bool valid =
        !config->token_file || (text_file_read(config->token_file, &text, error) &&
                                tokens_parse(*tokens, config->token_file, buffer_slice(&text), error));
    buffer_free(&text);
    return valid;
}

bool setup_load_credentials(const struct server *server, const struct config *config,
                            struct credentials *credentials, struct error *error)
{
    if (!load_tokens(config, &credentials->tokens, error)) return false;
    if (credentials->tokens && config->no_auth)
        return error_set(error, "no_auth and a token contradict each other; give only one");
    if (!credentials->tokens && !server->hub.service.loopback_only && !config->no_auth)
        return error_set(error,
                         "an address beyond loopback needs credentials: give --token-file or SAKER_TOKEN, or "
                         "--no-auth to let in whoever can reach it");
    if (!config->tls_cert) return true;
    credentials->tls =
        tls_context_create(config->tls_cert, config->tls_key ? config->tls_key : config->tls_cert, error);
    return credentials->tls != NULL;
}

void setup_free_credentials(struct credentials *credentials)
{
    tokens_free(credentials->tokens);
    SSL_CTX_free(credentials->tls);
    *credentials = (struct credentials){0};
}

void setup_logging(const struct config *config)
{
    log_set_level((enum log_level)config->log_level);
    log_set_json(config->log_format);
}

static void warn_of_short_secrets(const struct tokens *tokens)
{
    unsigned count = 0;
    for (const struct token *token = tokens ? tokens->by_digest : NULL; token; token = token->hh.next)
        count += token->secret.size < SHORTEST_SAFE_SECRET;
    if (count)
        log_warn("tokens shorter than %d characters can be guessed, and there are %u", SHORTEST_SAFE_SECRET,
                 count);
}

void setup_apply(struct server *server, const struct config *config, struct credentials *credentials)
{
    struct hub *hub = &server->hub;
    setup_logging(config);
    warn_of_short_secrets(credentials->tokens);
    hub_set_tokens(hub, credentials->tokens);
    hub_set_tls(hub, credentials->tls);
    *credentials = (struct credentials){0};
    hub->limits.connections = MIN(config->max_connections, server->descriptors);
    hub->limits.request_size = config->max_request_size;
    hub->limits.pipeline = config->max_pipeline;
    hub->limits.output = config->max_output;
    hub->limits.buffers = config->buffer_memory;
    hub->limits.request_timeout = config->request_timeout;
    hub->limits.slow_request = config->slow_request;
    hub->limits.metrics_queues = config->metrics_queues;
    admission_configure(&hub->admission, config->max_pending_puts);
    server->shutdown_timeout = config->shutdown_timeout;
}

static bool keeps_its_guards(const struct server *server, const struct credentials *credentials,
                             struct error *error)
{
    if (!credentials->tokens != !server->hub.tokens)
        return error_set(error, "turning tokens on or off needs a restart");
    return !credentials->tls == !server->config.tls_cert ||
           error_set(error, "turning TLS on or off needs a restart");
}

bool setup_reload(struct server *server, struct error *error)
{
    struct config config;
    struct credentials credentials = {0};
    bool valid = config_load(&config, server->flag_count, server->flags, error) &&
                 setup_load_credentials(server, &config, &credentials, error) &&
                 keeps_its_guards(server, &credentials, error) &&
                 partitions_suit(config.book, (unsigned)server->engine.partitions, error);
    if (valid) {
        valid = store_set_rulebook(server->hub.service.store, config.book) ||
                error_set(error, "the store did not take the settings");
        config.book = NULL;
    }
    if (valid) {
        setup_apply(server, &config, &credentials);
        for (const struct config_option *option = config_options;
             option < config_options + config_option_count; option++)
            if (!option->live && !config_agree(&config, &server->config, option))
                log_warn("the change to %s takes effect only after a restart", option->name);
        log_info("reloaded the settings");
    } else {
        log_error("kept the running settings: %s", error->text);
    }
    setup_free_credentials(&credentials);
    config_free(&config);
    return valid;
}
