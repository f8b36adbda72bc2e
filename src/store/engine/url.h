/* url.h: where an engine is and how to use it, from a URL:
 *     redis[s]://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][/DATABASE][?OPTION=VALUE[&...]]
 * No error quotes the URL, which may hold a secret. */
#ifndef STORE_ENGINE_URL_H
#define STORE_ENGINE_URL_H

#include "base/arena.h"
#include "base/error.h"

enum { URL_HOSTS_MAX = 16, ENDPOINT_HOST_SIZE = 256, REPLICAS_NOT_GIVEN = -1, PARTITIONS_MAX = 64 };

struct engine_endpoint {
    char host[ENDPOINT_HOST_SIZE];
    int port;
};

/* Text that was not given is NULL. */
struct engine_url {
    bool tls;
    struct engine_endpoint hosts[URL_HOSTS_MAX];
    size_t host_count;
    const char *user, *password;
    int64_t database;

    const char *sentinel; /* The primary's name, when the hosts are Sentinels. */
    const char *sentinel_user, *sentinel_password;
    const char *prefix;
    const char *ca, *cert, *key;
    int64_t replicas; /* The fewest that must have a change, or REPLICAS_NOT_GIVEN. */
    int64_t timeout, partitions;

    struct arena text;
};

/* Free the result whatever the outcome. */
MUST_CHECK bool engine_url_parse(struct slice text, struct engine_url *url, struct error *error);
void engine_url_free(struct engine_url *url);
/* Also true of a malformed URL that may hold one. */
bool engine_url_has_secret(struct slice text);

/* HOST:PORT, where an IPv6 host needs no brackets. With `default_port`, the port may be left out. */
bool endpoint_parse(struct slice text, int default_port, struct engine_endpoint *endpoint);
bool endpoint_set(struct engine_endpoint *endpoint, struct slice host, int64_t port);
bool endpoint_equal(const struct engine_endpoint *a, const struct engine_endpoint *b);

#endif
