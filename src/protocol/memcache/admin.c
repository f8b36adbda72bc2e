/* admin.c: the commands that act on whole queues or on the server. */
#include <ctype.h>

#include "protocol/memcache/command.h"

static const char *const mode_names[] = {
    [MODE_UP] = "UP",
    [MODE_WRITE_AVOID] = "WRITEAVOID",
    [MODE_READ_ONLY] = "READONLY",
    [MODE_QUIESCENT] = "QUIESCENT",
};

static size_t run(struct client *client, const struct command_line *line, struct op op, reply_fn *reply)
{
    struct request *request = request_add(client, reply, 1);
    if (request) *request_ops(client, request) = op;
    return line->size;
}

static size_t run_and_say(struct client *client, struct command_line *line, struct op op, const char *text)
{
    struct request *request = memcache_add_plain(client, (struct plain_reply){text, read_noreply(line)}, 1);
    if (request) *request_ops(client, request) = op;
    return line->size;
}

static size_t run_on_queue(struct client *client, struct command_line *line, enum op_kind kind,
                           const char *text)
{
    struct op op = {.kind = kind, .queue = next_word(line)};
    if (is_queue_name(op.queue)) return run_and_say(client, line, op, text);
    memcache_add_fatal_error(client, "a queue's name cannot be empty or hold a slash");
    return line->size;
}

size_t memcache_delete(struct client *client, struct command_line *line)
{
    return run_on_queue(client, line, OP_DELETE, "DELETED\r\n");
}

size_t memcache_flush(struct client *client, struct command_line *line)
{
    return run_on_queue(client, line, OP_FLUSH, "END\r\n");
}

/* memcached's optional delay is refused: flushing at once would drop what was to be kept a while. */
size_t memcache_flush_all(struct client *client, struct command_line *line)
{
    for (struct command_line rest = *line; has_words(&rest);) {
        struct slice word = next_word(&rest);
        if (!word.size || slice_equal(word, SLICE("noreply")) || memcache_any_int32(word) == 0) continue;
        struct plain_reply refusal = {.text = "CLIENT_ERROR flush_all takes no delay but 0\r\n"};
        memcache_add_plain(client, refusal, 0);
        if (read_noreply(line)) client_close(client);
        return line->size;
    }
    struct op op = {.kind = OP_FLUSH, .flags = OP_ALL_QUEUES};
    client_barrier(client); /* So that a pipeline of them lets others in between. */
    return run_and_say(client, line, op, "Flushed all queues.\r\n");
}

static void reply_expired(struct client *client, struct request *request, const struct op *op,
                          struct buffer *out)
{
    (void)request;
    if (op->status == OP_BARRED) {
        memcache_write_barred(client, op, out);
    } else if (op_failed(op)) {
        memcache_write_failure(client, op, out);
    } else {
        buffer_add_int(out, op->number);
        buffer_add(out, SLICE("\r\n"));
    }
}

size_t memcache_flush_expired(struct client *client, struct command_line *line)
{
    struct op op = {.kind = OP_EXPIRE, .queue = next_word(line)};
    if (is_queue_name(op.queue)) return run(client, line, op, reply_expired);
    memcache_add_fatal_error(client, "expected: flush_expired QUEUE");
    return line->size;
}

size_t memcache_flush_all_expired(struct client *client, struct command_line *line)
{
    client_barrier(client);
    return run(client, line, (struct op){.kind = OP_EXPIRE, .flags = OP_ALL_QUEUES}, reply_expired);
}

static void reply_status(struct client *client, struct request *request, const struct op *op,
                         struct buffer *out)
{
    (void)request;
    if (op->status == OP_OK)
        buffer_printf(out, "%s\r\n", mode_names[op->number == MODE_UNCHANGED ? MODE_UP : op->number]);
    else
        memcache_write_failure(client, op, out);
}

size_t memcache_status(struct client *client, struct command_line *line)
{
    if (!has_words(line)) return run(client, line, (struct op){.kind = OP_MODE}, reply_status);
    struct slice name = next_word(line);
    for (enum server_mode mode = MODE_UP; mode < COUNT_OF(mode_names); mode++)
        if (slice_equal_nocase(name, slice_of(mode_names[mode])))
            return run_and_say(client, line, (struct op){.kind = OP_MODE, .mode = mode}, "END\r\n");
    memcache_add_fatal_error(client, "unknown status: use up, writeavoid, readonly or quiescent");
    return line->size;
}

size_t memcache_version(struct client *client, struct command_line *line)
{
    memcache_add_plain(client, (struct plain_reply){.text = "VERSION " MEMCACHE_VERSION "\r\n"}, 0);
    return line->size;
}

static void reply_reload(struct client *client, struct request *request, const struct op *ops,
                         struct buffer *out)
{
    (void)client, (void)ops;
    if (!request->reload_error) {
        buffer_add(out, SLICE("Reloaded config.\r\n"));
        return;
    }
    /* The cause may quote the file, and must stay one line. */
    buffer_add(out, SLICE("SERVER_ERROR "));
    for (const char *at = request->reload_error; *at; at++)
        buffer_add_char(out, iscntrl((unsigned char)*at) ? ' ' : *at);
    buffer_add(out, SLICE("\r\n"));
}

size_t memcache_reload(struct client *client, struct command_line *line)
{
    struct request *request = request_add(client, reply_reload, 0);
    if (request) request_act(client, request, ACTION_RELOAD);
    return line->size;
}

size_t memcache_quit(struct client *client, struct command_line *line)
{
    client_close(client);
    return line->size;
}

size_t memcache_shutdown(struct client *client, struct command_line *line)
{
    struct request *request = memcache_add_plain(client, (struct plain_reply){.no_reply = true}, 0);
    if (request) request_act(client, request, ACTION_SHUTDOWN);
    return memcache_quit(client, line);
}
