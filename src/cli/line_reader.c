#include "cli/line_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/text.h"

enum { RUN_SIZE = 1 << 20, READ_SIZE = 1 << 18 };

static bool wait_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

static bool read_more(struct line_reader *reader, struct error *error)
{
    char *end = buffer_reserve(&reader->data, READ_SIZE);
    if (!end) return error_set(error, "out of memory");
    ssize_t got = read(reader->fd, end, READ_SIZE);
    if (got < 0 && errno == EAGAIN) wait_readable(reader->fd, -1);
    if (got < 0) return errno == EAGAIN || errno == EINTR || error_set_errno(error, errno, "cannot read");
    reader->data.size += (size_t)got;
    reader->ended = got == 0;
    return true;
}

static bool skip_mark(struct slice *lines, struct error *error)
{
    if (slice_starts_with(*lines, SLICE("\xFF\xFE")) || slice_starts_with(*lines, SLICE("\xFE\xFF")))
        return error_set(error, "this is UTF-16 text: save it as UTF-8");
    *lines = slice_skip_bom(*lines);
    return true;
}

bool line_reader_next(struct line_reader *reader, struct slice *lines, struct error *error)
{
    struct buffer *data = &reader->data;
    /* Enlarge the pipe, so that the producer can keep writing while a request is in flight. */
    if (!reader->started) fcntl(reader->fd, F_SETPIPE_SZ, RUN_SIZE);
    if (reader->given) buffer_consume(data, reader->given);
    size_t whole = 0;
    while (!reader->ended && (!whole || (data->size < RUN_SIZE && wait_readable(reader->fd, 0)))) {
        size_t before = data->size;
        if (before - whole > reader->longest)
            return error_set(error, "the line is over %s", human_size((int64_t)reader->longest).text);
        if (!read_more(reader, error)) return false;
        const char *last = memrchr(data->data + before, '\n', data->size - before);
        if (last) whole = (size_t)(last - data->data) + 1;
    }
    reader->given = reader->ended ? data->size : whole;
    *lines = slice_prefix(buffer_slice(data), reader->given);
    bool first = !reader->started;
    reader->started = true;
    return !first || skip_mark(lines, error);
}

int64_t line_reader_total(const struct line_reader *reader)
{
    struct stat file;
    if (fstat(reader->fd, &file) != 0 || !S_ISREG(file.st_mode)) return 0;
    return file.st_size - lseek(reader->fd, 0, SEEK_CUR);
}

void line_reader_free(struct line_reader *reader)
{
    buffer_free(&reader->data);
}

int input_open(const char *path, struct error *error)
{
    bool standard = !path || strcmp(path, "-") == 0;
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) error_set_errno(error, errno, "cannot open %s", standard ? "the input" : path);
    return fd;
}
