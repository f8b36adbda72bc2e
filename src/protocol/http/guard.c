#include "protocol/http/guard.h"

#include <arpa/inet.h>

#include "base/base64.h"

static struct slice host_of(struct slice url)
{
    slice_cut(&url, '/');
    slice_cut(&url, '/');
    return slice_cut(&url, '/');
}

static bool has_name(struct slice host, struct slice name)
{
    return slice_starts_with(host, name) && (host.size == name.size || host.data[name.size] == ':');
}

static bool is_usual_loopback(struct slice host)
{
    return has_name(host, SLICE("127.0.0.1")) || has_name(host, SLICE("localhost")) ||
           has_name(host, SLICE("[::1]"));
}

COLD static bool is_other_loopback(struct slice host)
{
    struct slice name = slice_cut(&host, ':'), suffix = SLICE(".localhost");
    if (slice_equal_nocase(name, SLICE("localhost"))) return true;
    if (name.size > suffix.size && slice_equal_nocase(slice_skip(name, name.size - suffix.size), suffix))
        return true;
    char text[INET_ADDRSTRLEN] = "";
    struct in_addr address;
    if (name.size >= sizeof text) return false;
    memcpy(text, name.data, name.size);
    return inet_pton(AF_INET, text, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

COLD static bool is_listed(const struct service *service, struct slice host)
{
    const char *colon = memrchr(host.data, ':', host.size);
    struct slice name = colon ? slice_prefix(host, (size_t)(colon - host.data)) : host;
    for (struct slice names = slice_of(service->allowed_hosts); names.size;) {
        struct slice allowed = slice_trim(slice_cut(&names, ','));
        if (slice_equal_nocase(allowed, name) || slice_equal_nocase(allowed, host)) return true;
    }
    return slice_equal_nocase(host_of(slice_of(service->public_url)), host);
}

static bool is_cross_site(const struct http_request *request)
{
    struct slice site = request->fields[FIELD_SEC_FETCH_SITE];
    if (site.data) return !slice_equal(site, SLICE("same-origin")) && !slice_equal(site, SLICE("none"));

    /* Browsers leave that header out over plain HTTP, except to loopback. */
    struct slice page = request->fields[request->fields[FIELD_ORIGIN].data ? FIELD_ORIGIN : FIELD_REFERER];
    return page.size &&
           (!host_of(page).size || !slice_equal_nocase(host_of(page), request->fields[FIELD_HOST]));
}

bool guard_check_origin(struct http_call *call)
{
    /* This applies even with tokens, as a browser would add Basic credentials that it remembers. */
    if (is_cross_site(call->request))
        return http_reject(call, 403, "forbidden", "a page from another site may not use this server");
    /* No browser sends an empty Host, but httpsqs's PHP client does. */
    struct slice host = call->request->fields[FIELD_HOST];
    if (!host.size || !call->client->service->loopback_only || client_needs_token(call->client) ||
        is_usual_loopback(host) || is_other_loopback(host) || is_listed(call->client->service, host))
        return true;
    return http_reject(call, 403, "forbidden",
                       "the Host '%.*s' is not a loopback name: use localhost, add it to allowed_hosts, or "
                       "give the server a token",
                       HTTP_QUOTE(host));
}

void guard_login(struct http_call *call)
{
    if (!client_needs_token(call->client)) return;
    client_logout(call->client);
    struct slice value = call->request->fields[FIELD_AUTHORIZATION];
    struct slice scheme = slice_cut(&value, ' '), pair;
    value = slice_trim(value);
    if (slice_equal_nocase(scheme, SLICE("Bearer"))) {
        client_login(call->client, value);
    } else if (slice_equal_nocase(scheme, SLICE("Basic")) &&
               base64_decode(value, (char *)value.data, &pair)) {
        struct slice user = slice_cut(&pair, ':');
        client_login(call->client, pair.size ? pair : user);
    }
}
