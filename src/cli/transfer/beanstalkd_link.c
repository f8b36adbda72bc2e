#include "cli/transfer/beanstalkd_link.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/time.h>
#include <unistd.h>

#include "server/address.h"

enum { TIMEOUT_SECONDS = 30, LARGEST_DATA = 1 << 30 /* The most that beanstalkd can be set to take. */ };

bool beanstalkd_connect(struct beanstalkd_link *link, const char *where, struct error *error)
{
    *link = (struct beanstalkd_link){.error = error};
    struct address address;
    struct endpoint endpoint;
    if (!address_parse(slice_of(where), &address) || address.off)
        return error_set(error, "--beanstalk takes HOST:PORT, such as 127.0.0.1:11300");
    if (!address_resolve(&address, &endpoint, error)) return false;
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    int fd = socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
        connect(fd, &endpoint.any, endpoint.size) == 0 && (link->replies = fdopen(fd, "r")))
        return true;
    error_set_errno(error, errno, "cannot connect to beanstalkd at %s", where);
    if (fd >= 0) close(fd);
    return false;
}

void beanstalkd_close(struct beanstalkd_link *link)
{
    if (link->replies) fclose(link->replies);
    buffer_free(&link->commands);
    buffer_free(&link->data);
}

static bool send_commands(struct beanstalkd_link *link)
{
    if (link->commands.failed) return error_set(link->error, "out of memory");
    while (link->commands.size) {
        ssize_t sent = send(fileno(link->replies), link->commands.data, link->commands.size, MSG_NOSIGNAL);
        if (sent < 0) return error_set_errno(link->error, errno, "cannot write to beanstalkd");
        buffer_consume(&link->commands, (size_t)sent);
    }
    return true;
}

static bool fail_to_read(struct beanstalkd_link *link)
{
    return feof(link->replies) ? error_set(link->error, "beanstalkd closed the connection")
                               : error_set_errno(link->error, errno == EAGAIN ? ETIMEDOUT : errno,
                                                 "cannot read from beanstalkd");
}

static bool fail_on_reply(struct beanstalkd_link *link)
{
    for (char *at = link->line; *at; at++)
        if (*at < ' ' || *at > '~') *at = '?';
    return error_set(link->error, "an unexpected reply from beanstalkd: %.60s", link->line);
}

static bool read_data(struct beanstalkd_link *link, struct slice size_text)
{
    int64_t size;
    if (!slice_to_int(size_text, &size) || size < 0 || size > LARGEST_DATA) return fail_on_reply(link);
    char *data = buffer_reserve(&link->data, (size_t)size + strlen("\r\n"));
    if (!data) return error_set(link->error, "out of memory");
    if (fread(data, (size_t)size + strlen("\r\n"), 1, link->replies) != 1) return fail_to_read(link);
    link->data.size = (size_t)size;
    return true;
}

static bool is_among(struct slice word, struct slice words)
{
    while (words.size)
        if (slice_equal(slice_cut(&words, ' '), word)) return true;
    return false;
}

bool beanstalkd_expect(struct beanstalkd_link *link, const char *words)
{
    if (!send_commands(link)) return false;
    /* A beanstalkd that writes many small replies may hold each back until the last is acknowledged. */
    setsockopt(fileno(link->replies), IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    if (!fgets(link->line, sizeof link->line, link->replies)) return fail_to_read(link);
    link->line[strcspn(link->line, "\r\n")] = '\0';
    link->data.size = 0;
    struct slice rest = slice_of(link->line);
    link->word = slice_cut(&rest, ' ');
    if (!is_among(link->word, slice_of(words))) return fail_on_reply(link);
    bool has_job = is_among(link->word, SLICE("RESERVED FOUND"));
    if (has_job && !slice_to_int(slice_cut(&rest, ' '), &link->id)) return fail_on_reply(link);
    return !(has_job || beanstalkd_said(link, "OK")) || read_data(link, rest);
}

struct slice beanstalkd_text(const struct beanstalkd_link *link, const char *key)
{
    for (struct slice lines = buffer_slice(&link->data); lines.size;) {
        struct slice value = slice_cut(&lines, '\n');
        if (!slice_equal(slice_cut(&value, ':'), slice_of(key))) continue;
        value = slice_trim(value);
        bool is_quoted = value.size >= 2 && value.data[0] == '"'; /* Since version 1.13. */
        return is_quoted ? (struct slice){value.data + 1, value.size - 2} : value;
    }
    return SLICE("");
}

int64_t beanstalkd_number(const struct beanstalkd_link *link, const char *key)
{
    int64_t number;
    return slice_to_int(beanstalkd_text(link, key), &number) ? number : 0;
}
