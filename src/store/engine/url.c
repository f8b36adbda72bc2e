#include "store/engine/url.h"

#include "base/clock.h"
#include "base/percent.h"
#include "base/suggest.h"
#include "base/units.h"

enum { ENGINE_PORT = 6379, SENTINEL_PORT = 26379, URL_MAX = 8192, PREFIX_MAX = 64 };
#define TIMEOUT_DEFAULT (5 * SECOND_MS)
#define TIMEOUT_LEAST 100

bool endpoint_set(struct engine_endpoint *endpoint, struct slice host, int64_t port)
{
    if (host.size >= sizeof endpoint->host || port < 1 || port > UINT16_MAX) return false;
    *endpoint = (struct engine_endpoint){.port = (int)port};
    if (host.size) memcpy(endpoint->host, host.data, host.size);
    return true;
}

bool endpoint_parse(struct slice text, int default_port, struct engine_endpoint *endpoint)
{
    const char *colon =
        text.size && text.data[text.size - 1] != ']' ? memrchr(text.data, ':', text.size) : NULL;
    struct slice host = colon ? slice_prefix(text, (size_t)(colon - text.data)) : text;
    int64_t port = default_port;
    if (colon && !slice_to_int(slice_skip(text, host.size + 1), &port)) return false;
    if (host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = (struct slice){host.data + 1, host.size - 2};
    return endpoint_set(endpoint, host, port);
}

bool endpoint_equal(const struct engine_endpoint *a, const struct engine_endpoint *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

/* Undoes %XX. Empty text stays NULL. */
static bool keep_text(struct engine_url *url, struct slice text, const char **kept, struct error *error)
{
    if (text.size == 0) return true;
    char *copy = arena_alloc(&url->text, text.size + 1);
    if (!copy) return error_set(error, "out of memory");
    text.data = memcpy(copy, text.data, text.size);
    url_decode(&text);
    copy[text.size] = '\0';
    *kept = copy;
    return true;
}

static bool parse_option(struct engine_url *url, struct slice name, struct slice value, struct error *error)
{
    const struct {
        const char *name, **text;
    } options[] = {
        {"sentinel", &url->sentinel},
        {"sentinel_user", &url->sentinel_user},
        {"sentinel_password", &url->sentinel_password},
        {"prefix", &url->prefix},
        {"ca", &url->ca},
        {"cert", &url->cert},
        {"key", &url->key},
        {"replicas", NULL},
        {"timeout", NULL},
        {"partitions", NULL},
    };
    if (slice_equal(name, SLICE("partitions")))
        return (slice_to_int(value, &url->partitions) && url->partitions >= 1 &&
                url->partitions <= PARTITIONS_MAX) ||
               error_set(error, "the URL's option partitions must be a number from 1 to %d", PARTITIONS_MAX);
    if (slice_equal(name, SLICE("replicas")))
        return (slice_to_int(value, &url->replicas) && url->replicas >= 0 && url->replicas <= 100) ||
               error_set(error, "the URL's option replicas must be a number from 0 to 100");
    if (slice_equal(name, SLICE("timeout")))
        return (parse_duration(value, SECOND_MS, &url->timeout) && url->timeout >= TIMEOUT_LEAST &&
                url->timeout <= HOUR_MS) ||
               error_set(error, "the URL's option timeout must be a duration from 100ms to 1h");
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (slice_equal(name, slice_of(options[i].name)))
            return keep_text(url, value, options[i].text, error);
        suggestion_offer(&suggestion, options[i].name);
    }
    return error_set(error, "the URL has an unknown option%s", suggestion_hint(&suggestion));
}

static bool parse_authority(struct engine_url *url, struct slice authority, struct error *error)
{
    const char *at = authority.size ? memrchr(authority.data, '@', authority.size) : NULL;
    if (at) {
        struct slice password = slice_prefix(authority, (size_t)(at - authority.data));
        authority = slice_skip(authority, password.size + 1);
        struct slice user = memchr(password.data, ':', password.size) ? slice_cut(&password, ':') : SLICE("");
        if (!keep_text(url, user, &url->user, error) || !keep_text(url, password, &url->password, error))
            return false;
    }
    do {
        if (url->host_count == URL_HOSTS_MAX)
            return error_set(error, "the URL may name at most %d hosts", URL_HOSTS_MAX);
        struct engine_endpoint *host = &url->hosts[url->host_count++];
        if (!endpoint_parse(slice_cut(&authority, ','), url->sentinel ? SENTINEL_PORT : ENGINE_PORT, host) ||
            !host->host[0])
            return error_set(
                error, "the URL needs HOST or HOST:PORT; in a password, write / and ? as %%2F and %%3F");
    } while (authority.size);
    return true;
}

static bool check_options(const struct engine_url *url, struct error *error)
{
    if (strlen(url->prefix) > PREFIX_MAX || strpbrk(url->prefix, "{}"))
        return error_set(error, "the URL's option prefix is at most %d bytes, without braces", PREFIX_MAX);
    if (!url->tls && (url->ca || url->cert || url->key))
        return error_set(error, "the URL's options ca, cert and key need rediss://");
    return true;
}

bool engine_url_parse(struct slice text, struct engine_url *url, struct error *error)
{
    *url = (struct engine_url){
        .prefix = "saker", .replicas = REPLICAS_NOT_GIVEN, .timeout = TIMEOUT_DEFAULT, .partitions = 1};
    if (text.size > URL_MAX) return error_set(error, "the URL is over %d bytes long", URL_MAX);
    struct slice scheme = slice_cut(&text, ':');
    url->tls = slice_equal_nocase(scheme, SLICE("rediss"));
    if (!(url->tls || slice_equal_nocase(scheme, SLICE("redis"))) || !slice_starts_with(text, SLICE("//")))
        return error_set(error, "the URL must start with redis:// or rediss://");
    struct slice query = slice_skip(text, 2), database = slice_cut(&query, '?');
    struct slice authority = slice_cut(&database, '/');
    while (query.size) {
        struct slice value = slice_cut(&query, '&'), name = slice_cut(&value, '=');
        if (!parse_option(url, name, value, error)) return false;
    }
    if (!parse_authority(url, authority, error)) return false;
    if (database.size && (!slice_to_int(database, &url->database) || url->database < 0))
        return error_set(error, "the URL's path must be the number of a database");
    return check_options(url, error);
}

void engine_url_free(struct engine_url *url)
{
    arena_free(&url->text);
}

bool engine_url_has_secret(struct slice text)
{
    struct engine_url url;
    struct error ignored;
    bool secret = engine_url_parse(text, &url, &ignored) ? url.password || url.sentinel_password
                                                         : text.size && memchr(text.data, '@', text.size);
    engine_url_free(&url);
    return secret;
}
