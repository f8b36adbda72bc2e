/* Descriptor watches on the seeded scheduler, and TCP on loopback with real threads. */
#include "harness.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_MS = 60000, BLOCK = 64 * 1024 };

static int ends[2];
static saker_io *io;
static unsigned first_interest;

static saker_status on_event(saker_actor *self, void *state, saker_msg *msg)
{
    if (msg->type != SAKER_MSG_IO) return probe_receive(self, state, msg);
    const saker_io_event *event = (const saker_io_event *)msg;
    char byte = '-';
    if (!(event->events & SAKER_IO_READ) || read(event->fd, &byte, 1) != 1) saker_io_want(event->io, 0);
    note("%x%c", event->events, byte);
    assert_int_equal(saker_send(rt, saker_self(self), msg), SAKER_EINVAL);
    if (byte == 'c') saker_io_close(event->io);
    return byte == 'f' ? SAKER_EFAILED : SAKER_OK;
}

static saker_status open_watch(saker_actor *self, void *state)
{
    (void)state;
    return saker_io_open(self, ends[0], first_interest, &io);
}

static const saker_behavior watcher = {
    .receive = on_event, .start = open_watch, .state_size = sizeof(struct probe)};

static saker_ref watch_pair(unsigned interest)
{
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    first_interest = interest;
    return spawn_probe(&watcher, (struct probe){.name = "w"},
                       (saker_spawn_options){.placement = SAKER_ON_THIS_WORKER});
}

static void put(const char *text)
{
    assert_int_equal(write(ends[1], text, strlen(text)), strlen(text));
}

static void close_pair(saker_ref ref)
{
    saker_stop(rt, ref);
    saker_sim_run(rt);
    close(ends[0]);
    close(ends[1]);
}

static void readiness_repeats_survives_a_restart_and_ends_with_the_watch(void)
{
    saker_ref ref = watch_pair(SAKER_IO_READ);
    EXPECT("");
    put("abfxcz");
    EXPECT("1a 1b 1f 1x 1c");
    close_pair(ref);
}

static saker_status want_writable(saker_actor *self)
{
    (void)self;
    saker_io_want(io, SAKER_IO_WRITE);
    return SAKER_OK;
}

static void hangup_comes_alone_while_reading_is_off(void)
{
    saker_ref ref = watch_pair(SAKER_IO_HANGUP);
    put("unread");
    EXPECT("");
    shutdown(ends[1], SHUT_WR);
    EXPECT("4-");
    within(ref, want_writable);
    EXPECT("2-");
    close_pair(ref);
}

static void an_error_comes_with_what_is_wanted(void)
{
    saker_ref ref = watch_pair(SAKER_IO_HANGUP);
    assert_int_equal(write(ends[0], "x", 1), 1);
    close(ends[1]); /* With input unread, which resets the connection. */
    ends[1] = -1;
    EXPECT("c-");
    close_pair(ref);
}

static void only_a_pinned_actor_may_watch(void)
{
    spawn_probe(&watcher, (struct probe){.name = "w"}, (saker_spawn_options){0});
    saker_sim_run(rt);
    assert_string_equal(last_log_line,
                        "/user/w failed to start: not allowed on this thread (-5007); stopping");
}

static saker_inbox *inbox;

static int start_threads(void **state)
{
    (void)state;
    OK(saker_runtime_create(&(saker_runtime_options){.workers = 2}, &rt));
    return saker_inbox_open(rt, &inbox);
}

static int end_threads(void **state)
{
    (void)state;
    saker_inbox_close(inbox);
    saker_runtime_destroy(rt);
    return 0;
}

static saker_msg *take(uint16_t type)
{
    saker_msg *msg = saker_inbox_take(inbox, PATIENCE_MS);
    assert_non_null(msg);
    assert_int_equal(msg->type, type);
    return msg;
}

static saker_ref sender_of(uint16_t type)
{
    saker_msg *msg = take(type);
    saker_ref sender = msg->sender;
    saker_msg_free(rt, msg);
    return sender;
}

static saker_status cause_of_close(void)
{
    saker_msg *msg = take(SAKER_MSG_TCP_CLOSED);
    saker_status cause = (saker_status)saker_number(msg);
    saker_msg_free(rt, msg);
    return cause;
}

static saker_status echo_bytes(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    const saker_bytes *bytes = (const saker_bytes *)msg;
    if (msg->type == SAKER_MSG_TCP_DATA) saker_tcp_write(rt, msg->sender, bytes->data, bytes->size);
    if (msg->type == SAKER_MSG_TCP_ENDED) saker_tcp_close(rt, msg->sender);
    return SAKER_OK;
}

static void megabytes_echo_intact_and_both_ends_close_cleanly(void **state)
{
    (void)state;
    static const saker_behavior echo = {.receive = echo_bytes};
    static char block[BLOCK + 251];
    for (size_t i = 0; i < sizeof block; i++) block[i] = (char)(i % 251);
    saker_tcp_options options = {.output_limit = BLOCK * 4};
    saker_ref client;
    OK(saker_spawn(rt, &echo, NULL, &options.handler));
    OK(saker_tcp_listen(rt, &options, NULL, &options.port));
    assert_int_equal(saker_tcp_listen(rt, &options, NULL, NULL), -EADDRINUSE);
    options = (saker_tcp_options){
        .port = options.port, .handler = saker_inbox_ref(inbox), .output_limit = SIZE_MAX};
    OK(saker_tcp_connect(rt, &options, &client));
    const size_t total = 200 * BLOCK;
    for (size_t sent = 0; sent < total; sent += BLOCK)
        OK(saker_tcp_write(rt, client, block + sent % 251, BLOCK));

    assert_int_equal(sender_of(SAKER_MSG_TCP_OPENED).id, client.id);
    for (size_t got = 0; got < total;) {
        saker_bytes *bytes = (saker_bytes *)take(SAKER_MSG_TCP_DATA);
        assert_true(memcmp(bytes->data, block + got % 251, bytes->size) == 0);
        got += bytes->size;
        saker_msg_free(rt, &bytes->msg);
    }
    OK(saker_tcp_close(rt, client));
    OK(cause_of_close());
}

/* Returns a plain client socket, and the connection that serves it, which does not read until it is told. */
static int dial(saker_msg **opened)
{
    saker_tcp_options options = {.handler = saker_inbox_ref(inbox), .output_limit = BLOCK};
    OK(saker_tcp_listen(rt, &options, NULL, &options.port));
    struct sockaddr_in address = {AF_INET, htons(options.port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    OK(connect(fd, (struct sockaddr *)&address, sizeof address));
    *opened = take(SAKER_MSG_TCP_OPENED);
    return fd;
}

static saker_status write_until_closed(saker_msg *opened)
{
    static const char block[BLOCK];
    for (int i = 0; i < 1000 && saker_alive(rt, opened->sender); i++)
        saker_tcp_write(rt, opened->sender, block, BLOCK);
    saker_status cause = cause_of_close();
    saker_msg_free(rt, opened);
    return cause;
}

static void a_peer_that_never_reads_is_cut_off(void **state)
{
    (void)state;
    saker_msg *opened;
    int fd = dial(&opened);
    assert_int_equal(write_until_closed(opened), SAKER_EFULL);
    close(fd);
}

static void writing_to_a_closed_peer_is_an_error_and_no_signal(void **state)
{
    (void)state;
    saker_msg *opened;
    close(dial(&opened));
    saker_status cause = write_until_closed(opened);
    assert_true(cause == -EPIPE || cause == -ECONNRESET);
}

static void a_bad_host_and_a_refusal_are_reported(void **state)
{
    (void)state;
    saker_tcp_options options = {.host = "not an address", .handler = saker_inbox_ref(inbox)};
    assert_int_equal(saker_tcp_connect(rt, &options, NULL), SAKER_EINVAL);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int deaf = socket(AF_INET, SOCK_STREAM, 0); /* Holds a port, and does not listen. */
    OK(bind(deaf, (struct sockaddr *)&address, sizeof address));
    OK(getsockname(deaf, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    options.host = NULL;
    options.port = ntohs(address.sin_port);
    saker_status status = saker_tcp_connect(rt, &options, NULL);
    assert_int_equal(status != SAKER_OK ? status : cause_of_close(), -ECONNREFUSED);
    close(deaf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(readiness_repeats_survives_a_restart_and_ends_with_the_watch),
        SEEDED(hangup_comes_alone_while_reading_is_off),
        SEEDED(an_error_comes_with_what_is_wanted),
        SEEDED(only_a_pinned_actor_may_watch),
        cmocka_unit_test_setup_teardown(megabytes_echo_intact_and_both_ends_close_cleanly, start_threads,
                                        end_threads),
        cmocka_unit_test_setup_teardown(a_peer_that_never_reads_is_cut_off, start_threads, end_threads),
        cmocka_unit_test_setup_teardown(writing_to_a_closed_peer_is_an_error_and_no_signal, start_threads,
                                        end_threads),
        cmocka_unit_test_setup_teardown(a_bad_host_and_a_refusal_are_reported, start_threads, end_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
