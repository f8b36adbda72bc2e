/* load.c: the load generator's loop. It shares a machine with what it measures, so it does little: requests
 * are built once, and a step costs one send and, as a rule, one read. */
#include "cli/bench/load.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"

enum { EVENTS = 256, TIMEOUT_MS = 30000, READ_SIZE = 16384, LONGEST_QUOTED = 200 };

/* A consumer's steps. It confirms only where the delivery gave it a receipt. */
static const enum load_step consuming[] = {STEP_AWAIT, STEP_CONFIRM, STEP_COUNT};

struct load_connection {
    struct load_client client;
    int socket;
    const enum load_step *step; /* NULL between rounds. */
    unsigned replies_due, deliveries_due;
    bool blocked;   /* The socket is also watched for room to write. */
    int64_t due_ns; /* When the step was to begin. */
    struct slice unsent;
    struct buffer input, requests[STEP_COUNT];
    unsigned reply_counts[STEP_COUNT];
};

struct load {
    const struct load_plan *plan;
    struct load_result *result;
    struct error *error;
    struct load_connection *connections;
    int64_t opened, busy, messages_begun;
    int64_t began_ns, end_ns; /* 0 during the handshakes. */
    int64_t alarm_ns;         /* What `timer` is set to. */
    int epoll, timer;
};

static bool is_consumer(const struct load *load, const struct load_connection *connection)
{
    return connection->client.number >= load->plan->connections;
}

static bool watch(struct load *load, struct load_connection *connection, int operation)
{
    struct epoll_event event = {EPOLLIN | (connection->blocked ? EPOLLOUT : 0), {.ptr = connection}};
    return epoll_ctl(load->epoll, operation, connection->socket, &event) == 0 ||
           error_set_errno(load->error, errno, "cannot watch a socket");
}

static bool send_rest(struct load *load, struct load_connection *connection)
{
    struct slice *unsent = &connection->unsent;
    ssize_t sent = send(connection->socket, unsent->data, unsent->size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN) return error_set_errno(load->error, errno, "cannot send");
    if (sent > 0) *unsent = slice_skip(*unsent, (size_t)sent);
    if (connection->blocked == (unsent->size != 0)) return true;
    connection->blocked = !connection->blocked;
    return watch(load, connection, EPOLL_CTL_MOD);
}

static bool begin_step(struct load *load, struct load_connection *connection, const enum load_step *step,
                       int64_t due_ns)
{
    struct buffer *receipts = &connection->client.receipts;
    if (receipts->failed) return error_set(load->error, "out of memory");
    connection->step = step;
    connection->replies_due = connection->reply_counts[*step];
    connection->due_ns = due_ns;
    connection->unsent = buffer_slice(receipts->size ? receipts : &connection->requests[*step]);
    receipts->size = 0;
    return send_rest(load, connection);
}

static bool prepare_step(struct load *load, struct load_connection *connection, enum load_step step)
{
    struct buffer *requests = &connection->requests[step];
    unsigned count = is_consumer(load, connection) ? 1 : (unsigned)load->plan->depth;
    requests->size = 0;
    connection->reply_counts[step] = load->plan->dialect->write(&connection->client, step, count, requests);
    return !requests->failed || error_set(load->error, "out of memory");
}

static bool prepare_round(struct load *load, struct load_connection *connection, const enum load_step *steps,
                          int64_t turn)
{
    struct load_client *client = &connection->client;
    snprintf(client->queue, sizeof client->queue, "bench-%05u", (unsigned)(turn % load->plan->queues));
    for (; *steps != STEP_COUNT; steps++)
        if (!prepare_step(load, connection, *steps)) return false;
    return true;
}

static bool has_round_at(const struct load *load, int64_t due_ns)
{
    return due_ns < load->end_ns && load->messages_begun < load->plan->messages;
}

static bool begin_round(struct load *load, struct load_connection *connection, int64_t due_ns)
{
    const struct load_plan *plan = load->plan;
    if (!has_round_at(load, due_ns)) return true;
    if (plan->queues > plan->connections &&
        !prepare_round(load, connection, plan->steps, load->messages_begun / plan->depth))
        return false;
    if (plan->dialect->renumber && *plan->steps == STEP_PUT)
        plan->dialect->renumber(&connection->client, &connection->requests[STEP_PUT], (unsigned)plan->depth,
                                load->messages_begun);
    load->messages_begun += plan->depth;
    load->busy++;
    connection->deliveries_due = plan->consumers ? (unsigned)plan->depth : 0;
    return begin_step(load, connection, plan->steps, due_ns);
}

/* When the next round of an open loop falls due. */
static int64_t next_due_ns(const struct load *load)
{
    const int64_t second_ns = SECOND_MS * NS_PER_MS, rate = load->plan->rate, begun = load->messages_begun;
    return load->began_ns + begun / rate * second_ns + begun % rate * second_ns / rate;
}

static bool has_rounds_to_pace(const struct load *load)
{
    return load->plan->rate && has_round_at(load, next_due_ns(load));
}

static bool set_alarm(struct load *load, int64_t at_ns)
{
    if (load->alarm_ns == at_ns) return true;
    load->alarm_ns = at_ns;
    struct itimerspec alarm = {.it_value = {at_ns / 1000000000, at_ns % 1000000000}};
    return timerfd_settime(load->timer, TFD_TIMER_ABSTIME, &alarm, NULL) == 0 ||
           error_set_errno(load->error, errno, "cannot set a timer");
}

/* Stops at the first round that must wait, for its connection or for its time. */
static bool begin_due_rounds(struct load *load)
{
    const struct load_plan *plan = load->plan;
    while (has_rounds_to_pace(load)) {
        struct load_connection *connection =
            &load->connections[load->messages_begun / plan->depth % plan->connections];
        if (connection->step) break;
        int64_t due_ns = next_due_ns(load);
        if (due_ns > clock_monotonic_ns()) return set_alarm(load, due_ns);
        if (!begin_round(load, connection, due_ns)) return false;
    }
    return true;
}

/* A consumer counts as busy while it confirms, so that the run leaves no message leased. */
static bool end_consumer_step(struct load *load, struct load_connection *connection)
{
    bool confirms = connection->client.receipts.size != 0;
    load->busy += confirms - (*connection->step == STEP_CONFIRM);
    return begin_step(load, connection, confirms ? connection->step + 1 : consuming, 0);
}

static bool end_step(struct load *load, struct load_connection *connection)
{
    const enum load_step *step = connection->step;
    if (connection->replies_due || connection->deliveries_due) return true;
    if (*step != STEP_HANDSHAKE && is_consumer(load, connection)) return end_consumer_step(load, connection);
    int64_t now_ns = clock_monotonic_ns();
    if (*step != STEP_HANDSHAKE && !load->plan->consumers)
        saker_histogram_record(&load->result->latency, (uint64_t)(now_ns - connection->due_ns));
    if (step[1] != STEP_COUNT) return begin_step(load, connection, step + 1, now_ns);

    connection->step = NULL;
    load->busy--;
    if (*step == STEP_HANDSHAKE) return true;
    load->result->messages += load->plan->depth;
    load->result->elapsed_ns = now_ns - load->began_ns;
    return load->plan->rate || begin_round(load, connection, now_ns);
}

static bool count_delivery(struct load *load, struct slice signature)
{
    int64_t number;
    if (!slice_to_int(signature, &number) || number < 0 || number >= load->plan->connections ||
        !load->connections[number].deliveries_due)
        return error_set(load->error, "a message came that this run did not put: flush the bench-* queues");
    struct load_connection *producer = &load->connections[number];
    saker_histogram_record(&load->result->latency, (uint64_t)(clock_monotonic_ns() - producer->due_ns));
    producer->deliveries_due--;
    return end_step(load, producer);
}

static bool receive(struct load *load, struct load_connection *connection)
{
    struct buffer *input = &connection->input;
    char *end = buffer_reserve(input, READ_SIZE + (size_t)load->plan->size);
    if (!end) return error_set(load->error, "out of memory");
    ssize_t got = read(connection->socket, end, input->capacity - input->size);
    if (got < 0) return error_set_errno(load->error, errno, "cannot read");
    if (got == 0) return error_set(load->error, "the server closed the connection");
    input->size += (size_t)got;

    struct slice rest = buffer_slice(input);
    while (rest.size) {
        ssize_t size = connection->replies_due
                           ? load->plan->dialect->read(&connection->client, *connection->step, rest)
                           : REPLY_WRONG;
        if (size == REPLY_INCOMPLETE) break;
        if (size == REPLY_WRONG)
            return error_set(load->error, "unexpected reply: %.*s",
                             SLICE_ARGS(slice_trim(slice_prefix(rest, LONGEST_QUOTED))));
        rest = slice_skip(rest, (size_t)size);
        connection->replies_due--;
        if (*connection->step == STEP_AWAIT && !count_delivery(load, connection->client.signature))
            return false;
    }
    buffer_consume(input, input->size - rest.size);
    return end_step(load, connection);
}

static bool run_until_idle(struct load *load)
{
    while (load->busy || has_rounds_to_pace(load)) {
        if (!begin_due_rounds(load)) return false;
        struct epoll_event events[EVENTS];
        int count = epoll_wait(load->epoll, events, EVENTS, TIMEOUT_MS);
        if (count == 0 && load->busy) return error_set(load->error, "no reply for %d s", TIMEOUT_MS / 1000);
        if (count < 0 && errno != EINTR) return error_set_errno(load->error, errno, "cannot poll");
        for (int i = 0; i < count; i++) {
            if (!events[i].data.ptr) continue; /* The timer only ends the wait. */
            if (events[i].events & EPOLLOUT && !send_rest(load, events[i].data.ptr)) return false;
            if (events[i].events != EPOLLOUT && !receive(load, events[i].data.ptr)) return false;
        }
    }
    return true;
}

static bool open_connection(struct load *load, const struct addrinfo *server, char *body)
{
    static const enum load_step handshake[] = {STEP_HANDSHAKE, STEP_COUNT};
    const struct load_plan *plan = load->plan;
    struct load_connection *connection = &load->connections[load->opened];
    connection->socket = socket(server->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection->socket < 0) return error_set_errno(load->error, errno, "cannot make a socket");

    struct load_client *client = &connection->client;
    *client = (struct load_client){.number = (unsigned)load->opened++,
                                   .priorities = (unsigned)plan->priorities,
                                   .host = slice_of(plan->address),
                                   .token = slice_of(plan->token),
                                   .body = {body, (size_t)plan->size}};
    if (connect(connection->socket, server->ai_addr, server->ai_addrlen) != 0)
        return error_set_errno(load->error, errno, "cannot connect to %s", plan->address);
    setsockopt(connection->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    if (plan->consumers) write_digits(body, SIGNATURE_SIZE, client->number);
    const enum load_step *steps = is_consumer(load, connection) ? consuming : plan->steps;
    if (!prepare_round(load, connection, steps, client->number)) return false;
    if (!prepare_step(load, connection, STEP_HANDSHAKE) || !watch(load, connection, EPOLL_CTL_ADD))
        return false;
    if (!connection->reply_counts[STEP_HANDSHAKE]) return true;
    load->busy++;
    return begin_step(load, connection, handshake, 0) && run_until_idle(load);
}

static bool open_connections(struct load *load, char *body)
{
    const char *address = load->plan->address, *colon = strrchr(address, ':');
    if (!colon) return error_set(load->error, "the address '%s' is not host:port", address);
    int brackets = address[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * brackets, address + brackets);

    struct addrinfo *server;
    int status = getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &server);
    if (status != 0) return error_set(load->error, "cannot find %s: %s", address, gai_strerror(status));
    bool ok = true;
    while (ok && load->opened < load->plan->connections + load->plan->consumers)
        ok = open_connection(load, server, body);
    freeaddrinfo(server);
    return ok;
}

/* Edge-triggered, so that it need not be read. */
static bool open_timer(struct load *load)
{
    load->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return (load->timer >= 0 && epoll_ctl(load->epoll, EPOLL_CTL_ADD, load->timer, &event) == 0) ||
           error_set_errno(load->error, errno, "cannot make a timer");
}

static bool run_rounds(struct load *load)
{
    for (int64_t i = load->plan->connections; i < load->opened; i++)
        if (!begin_step(load, &load->connections[i], consuming, 0)) return false;
    load->began_ns = clock_monotonic_ns();
    load->end_ns = load->began_ns + load->plan->duration_ms * NS_PER_MS;
    for (int64_t i = 0; i < load->plan->connections && !load->plan->rate; i++)
        if (!begin_round(load, &load->connections[i], clock_monotonic_ns())) return false;
    return run_until_idle(load);
}

/* The same in every run, so that one run can take what another put; irregular, so that it won't compress. */
static void fill_body(char *body, size_t size)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    for (size_t i = 0; i < size; i++) body[i] = letters[hash_bytes(SLICE("body"), i) % (sizeof letters - 1)];
}

static void close_connection(struct load_connection *connection)
{
    close(connection->socket);
    buffer_free(&connection->input);
    buffer_free(&connection->client.receipts);
    for (size_t i = 0; i < STEP_COUNT; i++) buffer_free(&connection->requests[i]);
}

bool load_run(const struct load_plan *plan, struct load_result *result, struct error *error)
{
    *result = (struct load_result){0};
    struct load load = {
        .plan = plan, .result = result, .error = error, .epoll = epoll_create1(EPOLL_CLOEXEC), .timer = -1};
    if (load.epoll < 0) return error_set_errno(error, errno, "cannot poll");
    load.connections = calloc((size_t)(plan->connections + plan->consumers), sizeof *load.connections);
    char *body = malloc((size_t)plan->size + 1);

    bool ok = false;
    if (body && load.connections) {
        fill_body(body, (size_t)plan->size);
        ok = open_timer(&load) && open_connections(&load, body) && run_rounds(&load);
        for (int64_t i = 0; i < load.opened; i++) close_connection(&load.connections[i]);
    } else {
        error_set(error, "out of memory");
    }
    free(body);
    free(load.connections);
    if (load.timer >= 0) close(load.timer);
    close(load.epoll);
    return ok;
}
