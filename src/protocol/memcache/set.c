/* set.c: the commands that carry a data block. `set` stores it, or logs in with it.
 * When the block's extent is in doubt the connection closes, so that data is never run as commands. */
#include <inttypes.h>
#include <stdio.h>

#include "protocol/memcache/command.h"
#include "queue/attributes.h"

enum {
    LONGEST_RELATIVE_EXPIRY = 30 * 24 * 60 * 60, /* Seconds. A larger number is a Unix time. */
    LONGEST_LOGIN = 4096,
};

struct storage_request {
    struct slice queue, data;
    int64_t flags, expiry; /* The flags are NOT_A_NUMBER if they are not valid. */
    bool no_reply;
    size_t span; /* What the command should return. */
};

enum block { BLOCK_READY, BLOCK_TOO_LARGE, BLOCK_UNUSABLE /* Incomplete, or rejected already. */ };

static NOINLINE int64_t any_flags(struct slice word)
{
    int64_t flags;
    return flags_parse(word, &flags) ? flags : NOT_A_NUMBER;
}

static int64_t next_flags(struct command_line *line)
{
    if (line->end - line->at < 2 || memcmp(line->at, "0 ", 2) != 0) return any_flags(next_word(line));
    line->at += 2;
    return 0;
}

static enum block read_block(struct client *client, struct command_line line, size_t largest,
                             struct storage_request *request)
{
    int64_t length;
    request->span = line.size;
    request->queue = next_word(&line);
    request->flags = next_flags(&line);
    if (!next_int32(&line, &request->expiry) || !next_int32(&line, &length) || length < 0) {
        memcache_add_fatal_error(client,
                                 "expected a queue, flags, an expiry and a length, as 32-bit numbers");
        return BLOCK_UNUSABLE;
    }
    request->no_reply = read_noreply(&line);
    request->data = (struct slice){line.after.data, (size_t)length};
    if (request->data.size > largest) return BLOCK_TOO_LARGE;

    request->span += request->data.size + CRLF_SIZE;
    if (line.after.size < request->data.size + CRLF_SIZE) {
        client_need_bytes(client, request->span);
        request->span = 0;
        return BLOCK_UNUSABLE;
    }
    if (!scan_is_crlf(request->data.data + length)) {
        memcache_add_fatal_error(client, "the data does not end in CRLF where its length says");
        return BLOCK_UNUSABLE;
    }
    return BLOCK_READY;
}

/* memcached's text authentication: the first set carries "user password". */
COLD static size_t log_in(struct client *client, struct command_line *line)
{
    struct storage_request login;
    enum block block = read_block(client, *line, LONGEST_LOGIN, &login);
    if (block == BLOCK_UNUSABLE) return login.span;

    bool accepted = false;
    if (block == BLOCK_READY) {
        slice_cut(&login.data, ' ');
        accepted = client_login(client, login.data);
    }
    struct plain_reply reply = {"STORED\r\n", login.no_reply};
    if (!accepted) {
        client_log(client, "authentication failed: the first set must hold a user name, a space and a token");
        reply = (struct plain_reply){.text = "CLIENT_ERROR authentication failure\r\n"};
        client_close(client);
    }
    struct request *request = memcache_add_plain(client, reply, 0);
    if (request) request->need = NEED_NOTHING;
    return login.span;
}

static int64_t time_to_live(int64_t expiry)
{
    if (expiry <= LONGEST_RELATIVE_EXPIRY) return expiry < 0 ? -1 : expiry * SECOND_MS;
    int64_t left = expiry * SECOND_MS - clock_wall_ms();
    return left > 0 ? left : -1;
}

static struct slice pack_flags(struct client *client, int64_t flags)
{
    char text[DECIMAL_ROOM];
    struct buffer packed = {0};
    (void)snprintf(text, sizeof text, "%" PRId64, flags);
    attributes_add(&packed, &(struct attribute){.name = FLAGS_ATTRIBUTE, .value = slice_of(text)});
    return client_keep(client, &packed);
}

static NOINLINE const struct draft_options *options_for(struct client *client, int64_t flags, int64_t expiry)
{
    struct draft_options *options = client_alloc(client, sizeof *options);
    if (!options) return NULL;
    *options = (struct draft_options){.delay = OP_FROM_SETTINGS, .ttl = time_to_live(expiry)};
    if (flags) options->attributes = pack_flags(client, flags);
    return options;
}

COLD static void write_not_stored(struct client *client, const struct op *put, bool no_reply,
                                  struct buffer *out)
{
    if (put->status == OP_FULL || put->status == OP_TOO_LARGE || put->status == OP_UNDELIVERABLE) {
        client_log(client, "%s", op_cause(put));
        if (!no_reply) buffer_add(out, SLICE("NOT_STORED\r\n"));
    } else {
        memcache_write_failure(client, put, out);
        if (no_reply) client_close(client);
    }
}

static void reply_set(struct client *client, struct request *request, const struct op *put,
                      struct buffer *out)
{
    bool no_reply = REQUEST_CONTEXT(request, struct plain_reply)->no_reply;
    if (put->status != OP_OK)
        write_not_stored(client, put, no_reply, out);
    else if (!no_reply)
        buffer_add(out, SLICE("STORED\r\n"));
}

static void add_put(struct client *client, const struct storage_request *set)
{
    struct draft *draft = client_alloc(client, sizeof *draft);
    if (!draft) return;
    *draft = (struct draft){.body = set->data};
    if (set->flags || set->expiry) draft->options = options_for(client, set->flags, set->expiry);
    struct request *request = request_add(client, reply_set, 1);
    if (!request) return;
    struct op *op = request_ops(client, request);
    REQUEST_CONTEXT(request, struct plain_reply)->no_reply = set->no_reply;
    op->kind = OP_PUT;
    op->flags = OP_SUBSCRIBE;
    op->queue = set->queue;
    op->count = 1;
    op->put.drafts = draft;
}

HOT size_t memcache_set(struct client *client, struct command_line *line)
{
    if (!client_is_logged_in(client)) return log_in(client, line);

    struct storage_request set;
    enum block block = read_block(client, *line, client_largest_body(client), &set);
    if (block == BLOCK_UNUSABLE) return set.span;

    if (block == BLOCK_TOO_LARGE) {
        client_log(client, "a message of %zu bytes is larger than max_item_size", set.data.size);
        client_discard(client, (uint32_t)set.data.size + CRLF_SIZE);
        memcache_add_plain(client, (struct plain_reply){"NOT_STORED\r\n", set.no_reply}, 0);
    } else if (set.flags == NOT_A_NUMBER) {
        memcache_add_error(client, "the flags of a set must be a 32-bit number");
        if (set.no_reply) client_close(client);
    } else if (!is_queue_name(set.queue)) {
        memcache_add_fatal_error(client, "a queue's name cannot be empty or hold a slash");
    } else {
        add_put(client, &set);
    }
    return set.span;
}

size_t memcache_other_storage(struct client *client, struct command_line *line)
{
    struct storage_request request;
    if (read_block(client, *line, client_largest_body(client), &request) != BLOCK_UNUSABLE)
        memcache_add_fatal_error(client,
                                 "only set stores a message: not add, replace, append, prepend or cas");
    return request.span;
}
