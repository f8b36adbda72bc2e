/* limit.c: the most that this machine allows for a durable put: a server that parses and keeps nothing.
 *
 *     bench_limit PORT REQUEST_BYTES none|buffered|direct|overlapped
 *
 * It answers ":1\r\n" for every REQUEST_BYTES received. Unless the mode is none, it first writes all that one
 * poll brought over blocks already written, in one synchronous commit. Overlapped is direct with the
 * connections dealt out to four threads, so that four commits can be in flight. Any failure ends it. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS = 256, READ_SIZE = 1 << 17, BLOCK = 4096, FILE_SIZE = 128 << 20, MOST_SOCKETS = 1 << 14 };
enum { MOST_WRITERS = 4 };

/* One thread's connections, and its part of the file. */
struct writer {
    _Alignas(BLOCK) char received[EVENTS * READ_SIZE];
    int epoll;
    off_t start, end, at;
};

static const char reply[4] = ":1\r\n";
static char replies[READ_SIZE];
static struct writer writers[MOST_WRITERS];
static size_t unanswered_bytes[MOST_SOCKETS];
static size_t request_size;
static int file;
static bool direct;

static ssize_t check(ssize_t result, const char *call)
{
    if (result < 0) err(1, "%s", call);
    return result;
}

static int open_written_file(void)
{
    int fresh = (int)check(open("limit.dat", O_CREAT | O_WRONLY, 0600), "open");
    for (off_t at = 0; at < FILE_SIZE;)
        at += check(pwrite(fresh, writers[0].received, 1 << 16, at), "pwrite");
    check(fsync(fresh), "fsync");
    if (direct) posix_fadvise(fresh, 0, 0, POSIX_FADV_DONTNEED);
    close(fresh);
    return (int)check(open("limit.dat", O_WRONLY | O_DSYNC | (direct ? O_DIRECT : 0)), "open");
}

static int listen_on(uint16_t port)
{
    int listener = (int)check(socket(AF_INET, SOCK_STREAM, 0), "socket");
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    check(bind(listener, (struct sockaddr *)&address, sizeof address), "bind");
    check(listen(listener, SOMAXCONN), "listen");
    return listener;
}

static void watch(int epoll, int descriptor)
{
    if (descriptor >= MOST_SOCKETS) errx(1, "too many connections");
    unanswered_bytes[descriptor] = 0;
    struct epoll_event event = {EPOLLIN, {.fd = descriptor}};
    check(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
}

static void commit(struct writer *writer, size_t size)
{
    if (direct) size = (size + BLOCK - 1) / BLOCK * BLOCK;
    if (writer->at + (off_t)size > writer->end) writer->at = writer->start;
    writer->at += check(pwrite(file, writer->received, size, writer->at), "pwrite");
}

static void *serve(void *argument)
{
    struct writer *writer = argument;
    for (;;) {
        struct epoll_event events[EVENTS];
        size_t owed[EVENTS] = {0}, size = 0;
        int count = epoll_wait(writer->epoll, events, EVENTS, -1);
        for (int i = 0; i < count; i++) {
            int peer = events[i].data.fd;
            ssize_t got = read(peer, writer->received + size, READ_SIZE);
            if (got <= 0) {
                close(peer);
                continue;
            }
            size += (size_t)got;
            unanswered_bytes[peer] += (size_t)got;
            owed[i] = unanswered_bytes[peer] / request_size;
            unanswered_bytes[peer] %= request_size;
        }
        if (file >= 0 && size) commit(writer, size);
        for (int i = 0; i < count; i++)
            if (owed[i]) send(events[i].data.fd, replies, owed[i] * sizeof reply, MSG_NOSIGNAL);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    request_size = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
    if (request_size <= sizeof reply)
        errx(2, "usage: bench_limit PORT REQUEST_BYTES none|buffered|direct|overlapped");
    int writer_count = strcmp(argv[3], "overlapped") == 0 ? MOST_WRITERS : 1;
    direct = writer_count > 1 || strcmp(argv[3], "direct") == 0;
    file = strcmp(argv[3], "none") == 0 ? -1 : open_written_file();
    for (size_t at = 0; at < sizeof replies; at += sizeof reply) memcpy(replies + at, reply, sizeof reply);

    off_t share = FILE_SIZE / writer_count;
    for (int i = 0; i < writer_count; i++) {
        struct writer *writer = &writers[i];
        writer->epoll = (int)check(epoll_create1(0), "epoll_create1");
        writer->at = writer->start = i * share;
        writer->end = writer->start + share;
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve, writer) != 0) errx(1, "cannot start a thread");
    }
    int listener = listen_on((uint16_t)strtoul(argv[1], NULL, 10));
    for (int turn = 0;; turn = (turn + 1) % writer_count)
        watch(writers[turn].epoll, (int)check(accept(listener, NULL, NULL), "accept"));
}
