#include "server/listeners.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "connection/connection.h"
#include "protocol/beanstalk/beanstalk.h"
#include "protocol/http/http.h"
#include "protocol/memcache/memcache.h"
#include "protocol/resp/resp.h"

enum { PORT_MEMCACHE, PORT_HTTP, PORT_RESP, PORT_BEANSTALK };
enum { ACCEPTS_A_TURN = 64, PAUSE_MS = 100, LISTEN_BACKLOG = 65535 /* The kernel lowers it to somaxconn. */ };

static const struct protocol *const protocols[PORT_COUNT] = {[PORT_MEMCACHE] = &memcache_protocol,
                                                             [PORT_HTTP] = &http_protocol,
                                                             [PORT_RESP] = &resp_protocol,
                                                             [PORT_BEANSTALK] = &beanstalk_protocol};

static bool plan_tls(struct frontend *frontend, const struct config *config, struct error *error)
{
    if (!config->tls_cert && (config->tls || config->tls_key)) return error_set(error, "TLS needs tls_cert");
    for (size_t i = 0; i < PORT_COUNT; i++) frontend->ports[i].tls = config->tls_cert && !config->tls;
    for (struct slice rest = slice_of(config->tls); rest.size;) {
        struct slice name = slice_trim(slice_cut(&rest, ','));
        size_t i = 0;
        while (i < PORT_COUNT && !slice_equal_nocase(name, slice_of(protocols[i]->name))) i++;
        if (i == PORT_COUNT)
            return error_set(error, "tls must list memcache, http, resp or beanstalk, not '%.*s'",
                             SLICE_ARGS(name));
        frontend->ports[i].tls = true;
    }
    return true;
}

void listeners_init(struct listeners *listeners, struct frontend *frontend)
{
    *listeners = (struct listeners){.frontend = frontend};
    for (size_t i = 0; i < PORT_COUNT; i++) listeners->sockets[i].fd = -1;
}

bool listeners_plan(struct listeners *listeners, const struct config *config, struct error *error)
{
    const char *addresses[PORT_COUNT] = {[PORT_MEMCACHE] = config->memcache,
                                         [PORT_HTTP] = config->http,
                                         [PORT_RESP] = config->resp,
                                         [PORT_BEANSTALK] = config->beanstalk};
    struct frontend *frontend = listeners->frontend;
    frontend->service.loopback_only = true;
    bool any = false;
    for (size_t i = 0; i < PORT_COUNT; i++) {
        struct address address;
        if (!address_parse(slice_of(addresses[i]), &address) || address.off) continue;
        if (!address_resolve(&address, &listeners->sockets[i].endpoint, error)) return false;
        frontend->ports[i].protocol = protocols[i];
        if (!protocols[i]->has_no_login)
            frontend->service.loopback_only &= endpoint_is_loopback(&listeners->sockets[i].endpoint);
        any = true;
    }
    return any ? plan_tls(frontend, config, error) : error_set(error, "every listener is off");
}

bool listeners_check_opt_in(const struct listeners *listeners, const struct config *config, bool has_tokens,
                            struct error *error)
{
    if (!listeners->frontend->ports[PORT_BEANSTALK].protocol || config->beanstalk_no_auth) return true;
    if (has_tokens)
        return error_set(error,
                         "beanstalkd's protocol has no login, so its port would be a way around the tokens: "
                         "give --beanstalk-no-auth to let in whoever can reach it");
    return config->no_auth || endpoint_is_loopback(&listeners->sockets[PORT_BEANSTALK].endpoint) ||
           error_set(error,
                     "beanstalkd's protocol has no login: beyond loopback, give --beanstalk-no-auth to let "
                     "in whoever can reach it");
}

static bool set_listen_error(const struct listeners *listeners, size_t port, struct error *error)
{
    char text[ADDRESS_TEXT_SIZE];
    int code = errno;
    const char *name = protocols[port]->name;
    error_set_errno(error, code, "cannot listen for %s on %s", name,
                    endpoint_format(&listeners->sockets[port].endpoint, false, text));
    return code == EADDRINUSE &&
           error_set(error, "%s; choose another with --%s PORT, or --%s off", error->text, name, name);
}

/* Accepted sockets inherit these options from the listener, which saves five system calls for each. */
static bool set_socket_options(int fd, int peer_timeout_ms)
{
    const int options[][3] = {
        {SOL_SOCKET, SO_REUSEADDR, 1},
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, peer_timeout_ms / 2000},
        {IPPROTO_TCP, TCP_KEEPINTVL, MAX(peer_timeout_ms / 10000, 1)},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, peer_timeout_ms},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int)) != 0) return false;
    return true;
}

bool listeners_bind(struct listeners *listeners, int64_t peer_timeout_ms, struct error *error)
{
    for (size_t i = 0; i < PORT_COUNT; i++) {
        if (!listeners->frontend->ports[i].protocol) continue;
        struct listener *listener = &listeners->sockets[i];
        struct endpoint *endpoint = &listener->endpoint;
        listener->fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (listener->fd < 0 || !set_socket_options(listener->fd, (int)peer_timeout_ms) ||
            bind(listener->fd, &endpoint->any, endpoint->size) != 0 ||
            getsockname(listener->fd, &endpoint->any, &endpoint->size) != 0)
            return set_listen_error(listeners, i, error);
    }
    return true;
}

bool listeners_listen(struct listeners *listeners, struct error *error)
{
    for (size_t i = 0; i < PORT_COUNT; i++)
        if (listeners->sockets[i].fd >= 0 && listen(listeners->sockets[i].fd, LISTEN_BACKLOG) != 0)
            return set_listen_error(listeners, i, error);
    return true;
}

void listeners_announce(const struct listeners *listeners)
{
    const struct frontend *frontend = listeners->frontend;
    char text[ADDRESS_TEXT_SIZE];
    for (size_t i = 0; i < PORT_COUNT; i++)
        if (frontend->ports[i].protocol)
            printf("%s listening on %s%s%s\n", protocols[i]->name,
                   endpoint_format(&listeners->sockets[i].endpoint, false, text),
                   frontend->ports[i].tls ? " with TLS" : "",
                   frontend->tokens && protocols[i]->has_no_login ? ", open to clients without a token" : "");
    if (frontend->ports[PORT_HTTP].protocol) {
        const char *scheme = frontend->ports[PORT_HTTP].tls ? "https" : "http";
        endpoint_format(&listeners->sockets[PORT_HTTP].endpoint, true, text);
        printf("Try: curl %s'%s://%s/put/jobs?msg=hello' %s://%s/get/jobs\n",
               frontend->tokens ? "-H \"Authorization: Bearer $SAKER_TOKEN\" " : "", scheme, text, scheme,
               text);
    }
    fflush(stdout);
}

void listeners_close(struct listeners *listeners)
{
    for (struct listener *listener = listeners->sockets; listener < listeners->sockets + PORT_COUNT;
         listener++) {
        saker_io_close(listener->io);
        if (listener->fd >= 0) close(listener->fd);
        listener->io = NULL;
        listener->fd = -1;
    }
}

/* False if the system is short of descriptors or memory. */
static bool accept_some(struct listeners *listeners, unsigned port)
{
    for (int i = 0; i < ACCEPTS_A_TURN; i++) {
        int fd = accept4(listeners->sockets[port].fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) return errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != ENOBUFS;
        connection_accept(listeners->frontend, port, fd);
    }
    return true;
}

static saker_status receive(saker_actor *self, void *state, saker_msg *msg)
{
    struct listeners *listeners = state;
    if (msg->type == SAKER_MSG_TIMER) {
        saker_io_want(listeners->sockets[((saker_timer_event *)msg)->key].io, SAKER_IO_READ);
        return SAKER_OK;
    }
    if (msg->type != SAKER_MSG_IO) return SAKER_UNHANDLED;
    unsigned port = 0;
    while (listeners->sockets[port].io != ((saker_io_event *)msg)->io) port++;
    if (accept_some(listeners, port)) return SAKER_OK;
    log_warn("cannot accept a connection: %s", strerrordesc_np(errno));
    /* The port stays readable, so without a pause the worker would spin. */
    if (saker_timer_start(self, port, PAUSE_MS, SAKER_TIMER_ONCE) == SAKER_OK)
        saker_io_want(listeners->sockets[port].io, 0);
    return SAKER_OK;
}

static void stop(saker_actor *self, void *state)
{
    (void)self;
    listeners_close(state);
}

static saker_status start(saker_actor *self, void *state)
{
    struct listeners *listeners = state;
    saker_status status = SAKER_OK;
    for (struct listener *listener = listeners->sockets;
         listener < listeners->sockets + PORT_COUNT && status == SAKER_OK; listener++)
        if (listener->fd >= 0) status = saker_io_open(self, listener->fd, SAKER_IO_READ, &listener->io);
    if (status != SAKER_OK) listeners_close(listeners);
    return status;
}

saker_status listeners_start(struct listeners *listeners, saker_ref parent, saker_ref *actor)
{
    static const saker_behavior behavior = {.receive = receive, .start = start, .stop = stop};
    saker_spawn_options options = {
        .state = listeners, .parent = parent, .name = "listeners", .placement = SAKER_ON_WORKER};
    return saker_spawn(listeners->frontend->service.runtime, &behavior, &options, actor);
}
