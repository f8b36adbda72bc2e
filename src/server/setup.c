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
    if (!credentials->tokens && !server->frontend.service.loopback_only && !config->no_auth)
        return error_set(error,
                         "an address beyond loopback needs credentials: give --token-file or SAKER_TOKEN, or "
                         "--no-auth to let in whoever can reach it");
    if (!listeners_check_opt_in(&server->listeners, config, credentials->tokens != NULL, error)) return false;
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
    struct frontend *frontend = &server->frontend;
    setup_logging(config);
    warn_of_short_secrets(credentials->tokens);
    frontend_set_tokens(frontend, credentials->tokens);
    frontend_set_tls(frontend, credentials->tls);
    *credentials = (struct credentials){0};
    frontend->limits.connections = MIN(config->max_connections, server->descriptors);
    frontend->limits.request_size = config->max_request_size;
    frontend->limits.pipeline = config->max_pipeline;
    frontend->limits.output = config->max_output;
    frontend->limits.request_timeout = config->request_timeout;
    frontend->limits.slow_request = config->slow_request;
    frontend->limits.metrics_queues = config->metrics_queues;
    budget_configure(&frontend->budget, frontend->service.runtime, config->buffer_memory);
    admission_configure(&frontend->admission, config->max_pending_puts);
    server->shutdown_timeout = config->shutdown_timeout;
}

static bool check_no_restart_needed(const struct server *server, const struct credentials *credentials,
                                    struct error *error)
{
    if (!credentials->tokens != !server->frontend.tokens)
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
                 check_no_restart_needed(server, &credentials, error) &&
                 partitions_suit(config.book, (unsigned)server->engine.partitions, error);
    if (valid) {
        valid = store_set_rulebook(server->frontend.service.store, config.book) ||
                error_set(error, "the store did not take the settings");
        config.book = NULL;
    }
    if (valid) {
        setup_apply(server, &config, &credentials);
        for (const struct config_option *option = config_options;
             option < config_options + config_option_count; option++)
            if (!option->live && !config_option_equal(&config, &server->config, option))
                log_warn("the change to %s takes effect only after a restart", option->name);
        log_info("reloaded the settings");
    } else {
        log_error("kept the running settings: %s", error->text);
    }
    setup_free_credentials(&credentials);
    config_free(&config);
    return valid;
}
