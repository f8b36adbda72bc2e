#include "server/supervisor.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "connection/connection.h"

enum { SIGNALLED = CONTROL_MESSAGE_END, PHASE_BEGUN };
enum { TICK_MS = 2, REMINDER_MS = 250, LAST_CHANCE_MS = 1000 };

struct supervisor {
    struct server *server;
    int signal_fd;
    saker_ref listeners;
    bool failed, store_closed;
    saker_msg *phase; /* The current shutdown phase's message. Sending it back ends the phase. */
    uint64_t deadline_ms, reminder_ms; /* While shutting down. */
};

/* sd_notify is a single datagram, so it is written here rather than linking libsystemd. */
static void notify_service_manager(const char *state)
{
    struct slice path = slice_of(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un to = {.sun_family = AF_UNIX};
    if (!path.size || path.size >= sizeof to.sun_path) return;
    memcpy(to.sun_path, path.data, path.size);
    if (to.sun_path[0] == '@') to.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.size);
    if (fd < 0 || sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&to, size) < 0)
        log_warn("cannot reach the service manager at %s", path.data);
    if (fd >= 0) close(fd);
}

/* The signals actor. Only an actor on a worker can poll a descriptor, and the supervisor has a thread of its
 * own, as it blocks to read files. */

static saker_status signals_start(saker_actor *self, void *state)
{
    saker_io *io;
    return saker_io_open(self, ((struct supervisor *)state)->signal_fd, SAKER_IO_READ, &io);
}

static saker_status signals_receive(saker_actor *self, void *state, saker_msg *msg)
{
    saker_runtime *runtime = saker_runtime_of(self);
    if (msg->type != SAKER_MSG_IO) return SAKER_UNHANDLED;
    saker_value *signalled = saker_msg_new(runtime, SIGNALLED, sizeof *signalled);
    if (!signalled) return SAKER_OK; /* The signal stays pending. */
    struct signalfd_siginfo info;
    bool got = read(((struct supervisor *)state)->signal_fd, &info, sizeof info) == sizeof info;
    signalled->number = got ? info.ssi_signo : 0;
    saker_send(runtime, saker_parent(self), &signalled->msg);
    return SAKER_OK;
}

/* Shutting down, in the runtime's phases. */

static bool phase_is_over(const struct supervisor *supervisor, uint64_t now)
{
    const struct frontend *frontend = &supervisor->server->frontend;
    switch (saker_number(supervisor->phase)) {
    case SAKER_PHASE_STOP_ACCEPTING: return !saker_alive(frontend->service.runtime, supervisor->listeners);
    /* A connection may be waiting for a batch, which closing the store sends back unfinished. */
    case SAKER_PHASE_FINISH_REQUESTS:
        return frontend->connections == 0 || now >= supervisor->deadline_ms + LAST_CHANCE_MS;
    default:
        return frontend->connections == 0 &&
               !saker_alive(frontend->service.runtime, frontend->service.store->actor);
    }
}

static void tick(saker_actor *self, struct supervisor *supervisor)
{
    struct frontend *frontend = &supervisor->server->frontend;
    uint64_t now = saker_now_ms(frontend->service.runtime);
    if (frontend->connections && now >= supervisor->reminder_ms) {
        /* The request to close is repeated, as its message can be lost when memory is short. */
        connections_close(frontend, now >= supervisor->deadline_ms);
        supervisor->reminder_ms = now + REMINDER_MS;
    }
    if (phase_is_over(supervisor, now))
        saker_send(frontend->service.runtime, supervisor->phase->sender, supervisor->phase);
    else
        while (saker_timer_start(self, 0, TICK_MS, SAKER_TIMER_ONCE) != SAKER_OK) usleep(TICK_MS * 1000);
}

static void begin_phase(saker_actor *self, struct supervisor *supervisor, saker_msg *notice)
{
    struct service *service = &supervisor->server->frontend.service;
    saker_keep(self);
    supervisor->phase = notice;
    switch (saker_number(notice)) {
    case SAKER_PHASE_STOP_ACCEPTING: saker_stop(service->runtime, supervisor->listeners); break;
    case SAKER_PHASE_FINISH_REQUESTS: store_drain(service->store); break;
    default: store_close(service->store); supervisor->store_closed = true;
    }
    tick(self, supervisor);
}

static void shut_down(struct supervisor *supervisor)
{
    struct frontend *frontend = &supervisor->server->frontend;
    if (frontend->draining) return;
    log_info("shutting down");
    notify_service_manager("STOPPING=1");
    frontend->draining = true;
    supervisor->deadline_ms =
        saker_now_ms(frontend->service.runtime) + (uint64_t)supervisor->server->shutdown_timeout;
    saker_runtime_stop(frontend->service.runtime);
}

static void fail(struct supervisor *supervisor, const char *what, saker_status cause)
{
    log_error("%s: %s", what, saker_strerror(cause));
    supervisor->failed = true;
    shut_down(supervisor);
}

static void on_signal(struct supervisor *supervisor, int64_t number)
{
    struct error logged;
    if (supervisor->server->frontend.draining) {
        if (number == SIGINT || number == SIGTERM) supervisor->deadline_ms = supervisor->reminder_ms = 0;
    } else if (number == SIGHUP) {
        notify_service_manager(setup_reload(supervisor->server, &logged)
                                   ? "STATUS=Serving"
                                   : "STATUS=Serving; the last reload was refused");
    } else if (number) {
        shut_down(supervisor);
    }
}

static saker_status receive(saker_actor *self, void *state, saker_msg *msg)
{
    struct supervisor *supervisor = state;
    switch (msg->type) {
    case SIGNALLED: on_signal(supervisor, saker_number(msg)); break;
    case CONTROL_SHUTDOWN: shut_down(supervisor); break;
    case CONTROL_RELOAD: {
        struct reload_message *reload = (struct reload_message *)msg;
        reload->failed = !setup_reload(supervisor->server, &reload->error);
        saker_send(saker_runtime_of(self), msg->sender, msg);
        break;
    }
    case PHASE_BEGUN: begin_phase(self, supervisor, msg); break;
    case SAKER_MSG_TIMER: tick(self, supervisor); break;
    case SAKER_MSG_TERMINATED:
        if (!supervisor->store_closed) fail(supervisor, "the store cannot go on", SAKER_EGONE);
        break;
    default: return SAKER_UNHANDLED;
    }
    return SAKER_OK;
}

static saker_directive on_child_failure(saker_actor *self, void *state, const saker_failure *failure)
{
    (void)self;
    fail(state, "a part of the server failed", failure->cause);
    return SAKER_DIRECTIVE_STOP;
}

static saker_status start(saker_actor *self, void *state)
{
    static const saker_behavior signals = {.start = signals_start, .receive = signals_receive};
    struct supervisor *supervisor = state;
    struct server *server = supervisor->server;
    saker_ref me = server->frontend.control = saker_self(self);
    saker_spawn_options options = {
        .state = supervisor, .parent = me, .name = "signals", .placement = SAKER_ON_WORKER};

    saker_status status = SAKER_OK;
    for (saker_shutdown_phase phase = 0; status == SAKER_OK && phase < SAKER_PHASES; phase++)
        status = saker_on_shutdown(saker_runtime_of(self), phase, me, PHASE_BEGUN);
    if (status == SAKER_OK) status = saker_watch(self, server->frontend.service.store->actor);
    if (status == SAKER_OK) status = saker_spawn(saker_runtime_of(self), &signals, &options, NULL);
    if (status == SAKER_OK) status = connections_start(&server->frontend, me);
    if (status == SAKER_OK) status = listeners_start(&server->listeners, me, &supervisor->listeners);
    if (status == SAKER_OK)
        notify_service_manager("READY=1");
    else
        fail(supervisor, "cannot start", status);
    return SAKER_OK;
}

bool supervisor_run(struct server *server, int signal_fd)
{
    static const saker_supervision supervision = {.decide = on_child_failure};
    static const saker_behavior behavior = {.start = start, .receive = receive, .supervision = &supervision};
    saker_runtime *runtime = server->frontend.service.runtime;
    struct supervisor supervisor = {.server = server, .signal_fd = signal_fd};
    saker_spawn_options options = {.state = &supervisor, .name = "server", .placement = SAKER_ON_OWN_THREAD};
    saker_status status = saker_spawn(runtime, &behavior, &options, NULL);
    if (status == SAKER_OK) status = saker_runtime_wait(runtime);
    if (status != SAKER_OK) log_error("cannot serve: %s", saker_strerror(status));
    return status == SAKER_OK && supervisor.store_closed && !supervisor.failed &&
           !server->frontend.service.store->failed;
}
