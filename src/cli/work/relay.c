#include "cli/work/relay.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/work/pool.h"

enum { PIPE_CAPACITY = 64 << 10 };

bool relay_open(struct relay *relay)
{
    relay->tail_size = 0;
    relay->ends[0] = relay->ends[1] = -1;
    return pipe2(relay->ends, O_CLOEXEC) == 0 && fcntl(relay->ends[0], F_SETFL, O_NONBLOCK) == 0;
}

void relay_close(struct slot_pool *pool, struct relay *relay)
{
    if (relay->ends[0] < 0) return;
    relay_forward(pool, relay);
    close(relay->ends[0]);
    close(relay->ends[1]);
}

static struct slice last_bytes(struct slice bytes, size_t most)
{
    return slice_skip(bytes, bytes.size - MIN(bytes.size, most));
}

static void keep_tail(struct relay *relay, struct slice bytes)
{
    bytes = last_bytes(bytes, sizeof relay->tail);
    struct slice kept =
        last_bytes((struct slice){relay->tail, relay->tail_size}, sizeof relay->tail - bytes.size);
    memmove(relay->tail, kept.data, kept.size);
    memcpy(relay->tail + kept.size, bytes.data, bytes.size);
    relay->tail_size = kept.size + bytes.size;
}

void relay_forward(struct slot_pool *pool, struct relay *relay)
{
    char bytes[PIPE_CAPACITY];
    pthread_mutex_lock(&pool->screen);
    ssize_t size = read(relay->ends[0], bytes, sizeof bytes);
    if (size > 0) {
        struct slice printed = {bytes, (size_t)size};
        keep_tail(relay, printed);
        progress_clear(&pool->progress);
        pool->mid_line = write_fully(STDERR_FILENO, printed) && bytes[size - 1] != '\n';
    }
    pthread_mutex_unlock(&pool->screen);
}

/* Starts at a line if there is one to start at, and otherwise at a character. */
static struct slice last_lines(struct slice text, size_t most)
{
    if (text.size <= most) return text;
    text = last_bytes(text, most);
    const char *line_end = memchr(text.data, '\n', text.size);
    if (line_end) return slice_skip(text, (size_t)(line_end + 1 - text.data));
    while (text.size && (text.data[0] & 0xC0) == 0x80) text = slice_skip(text, 1);
    return text;
}

void relay_take_tail(struct slot_pool *pool, struct relay *relay, struct buffer *out)
{
    relay_forward(pool, relay);
    pthread_mutex_lock(&pool->screen);
    struct slice tail = slice_trim((struct slice){relay->tail, relay->tail_size});
    if (out && tail.size) {
        buffer_add_char(out, '\n');
        buffer_add(out, last_lines(tail, FAILURE_REASON_MAX - out->size));
    }
    relay->tail_size = 0;
    pthread_mutex_unlock(&pool->screen);
}
