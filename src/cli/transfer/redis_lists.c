/* redis_lists.c: copies the plain lists of one Redis or Valkey server for `saker import`. It only reads. */
#include <stdlib.h>

#include "cli/transfer/sink.h"
#include "queue/op.h"
#include "store/engine/engine.h"

enum { FIRST_PAGE = 16, LONGEST_PAGE = 4096, PAGE_BYTES = 4 << 20 };

struct source {
    redisContext *context;
    struct sink *sink;
    struct error *error;
    struct slice match;
    bool oldest_is_right;
};

/* Takes the reply over if it is an error. */
static redisReply *checked(const struct source *source, redisReply *reply)
{
    if (reply && reply->type != REDIS_REPLY_ERROR) return reply;
    error_set(source->error, "Redis: %s%s", reply ? reply->str : source->context->errstr,
              reply && reply_is_error(reply, "NOAUTH") ? " Put the password in REDISCLI_AUTH." : "");
    freeReplyObject(reply);
    return NULL;
}

static bool succeeded(const struct source *source, redisReply *reply)
{
    reply = checked(source, reply);
    freeReplyObject(reply);
    return reply != NULL;
}

/* -1 on failure. */
static long long list_length(const struct source *source, const char *name)
{
    redisReply *reply = checked(source, redisCommand(source->context, "LLEN %s", name));
    long long length = reply ? reply->integer : -1;
    freeReplyObject(reply);
    return length;
}

/* Returns the size of the largest message, or -1. */
static int64_t copy_page(const struct source *source, const char *name, long long first, long long last)
{
    bool backward = source->oldest_is_right;
    redisReply *page =
        checked(source, redisCommand(source->context, "LRANGE %s %lld %lld", name,
                                     backward ? -1 - last : first, backward ? -1 - first : last));
    int64_t largest = page ? 0 : -1;
    for (size_t i = 0; largest >= 0 && i < page->elements; i++) {
        struct record record = {.body = reply_text(page->element[backward ? page->elements - 1 - i : i])};
        source->sink->position++;
        progress_add(&source->sink->progress, 1);
        bool taken = source->sink->put(source->sink, name, &record, source->error);
        largest = taken ? MAX(largest, (int64_t)record.body.size) : -1;
    }
    freeReplyObject(page);
    return largest;
}

static bool copy_list(const struct source *source, const char *name)
{
    long long length = list_length(source, name);
    for (long long at = 0, count = FIRST_PAGE; at < length;) {
        int64_t largest = copy_page(source, name, at, MIN(at + count, length) - 1);
        if (largest < 0) return false;
        at += count;
        count = MIN(MIN(2 * count, LONGEST_PAGE), 1 + PAGE_BYTES / (largest + 1));
    }
    long long length_after = length < 0 ? -1 : list_length(source, name);
    if (length_after >= 0 && length_after != length)
        sink_warn(source->sink, true, "the list '%s' changed while it was copied: stop its clients first",
                  name);
    return length_after >= 0;
}

/* SCAN may name a key more than once, so the names are gathered in a set. */
static bool find_lists(const struct source *source, json_t *names)
{
    int64_t cursor = 0;
    do {
        redisReply *reply =
            checked(source, redisCommand(source->context, "SCAN %lld MATCH %b COUNT 1000 TYPE list",
                                         (long long)cursor, source->match.data, source->match.size));
        bool read = reply && (slice_to_int(reply_text_at(reply, 0), &cursor) ||
                              error_set(source->error, "Redis: SCAN gave no cursor"));
        for (size_t i = 0; read && i < reply_at(reply, 1)->elements; i++) {
            struct slice name = reply_text_at(reply_at(reply, 1), i);
            if (!queue_name_valid(name))
                sink_warn(source->sink, true, "passed over a list whose key cannot be a queue's name");
            else if (json_object_set_new(names, name.data, json_null()) != 0)
                read = error_set(source->error, "out of memory");
        }
        freeReplyObject(reply);
        if (!read) return false;
    } while (cursor);
    return true;
}

static bool copy_lists(const struct source *source)
{
    json_t *names = json_object();
    bool done = names ? find_lists(source, names) : error_set(source->error, "out of memory");
    source->sink->unit = "message";
    source->sink->progress = progress_start("Importing", PROGRESS_ITEMS, 0);
    for (void *at = json_object_iter(names); done && at; at = json_object_iter_next(names, at))
        done = copy_list(source, json_object_iter_key(at));
    json_decref(names);
    return done;
}

static bool connect_to(struct source *source, const struct engine_url *url)
{
    if (url->password)
        return error_set(source->error,
                         "other users could read a password in the process list: use REDISCLI_AUTH");
    if (url->tls || url->host_count > 1)
        return error_set(source->error, "--redis reads one server, without TLS: name each primary in turn");
    const struct timeval timeout = {.tv_sec = 30};
    source->context = redisConnectWithTimeout(url->hosts[0].host, url->hosts[0].port, timeout);
    if (!source->context) return error_set(source->error, "out of memory");
    if (source->context->err || redisSetTimeout(source->context, timeout) != REDIS_OK)
        return succeeded(source, NULL);
    const char *password = getenv("REDISCLI_AUTH"), *user = url->user ? url->user : "default";
    if (password && !succeeded(source, redisCommand(source->context, "AUTH %s %s", user, password)))
        return false;
    return !url->database ||
           succeeded(source, redisCommand(source->context, "SELECT %lld", (long long)url->database));
}

static bool read_options(struct source *source, struct slice query)
{
    while (query.size) {
        struct slice option = slice_cut(&query, '&');
        if (slice_starts_with(option, SLICE("match=")))
            source->match = slice_skip(option, SLICE("match=").size);
        else if (slice_equal(option, SLICE("oldest=right")))
            source->oldest_is_right = true;
        else if (!slice_equal(option, SLICE("oldest=left")))
            return error_set(source->error,
                             "the URL's options are match=PATTERN and oldest=left or oldest=right");
    }
    return true;
}

bool redis_lists_import(const char *where, struct sink *sink, struct error *error)
{
    struct source source = {.sink = sink, .error = error, .match = SLICE("*")};
    struct slice query = slice_of(where);
    struct engine_url url;
    bool done = engine_url_parse(slice_cut(&query, '?'), &url, error) && read_options(&source, query) &&
                connect_to(&source, &url) && copy_lists(&source);
    if (source.context) redisFree(source.context);
    engine_url_free(&url);
    return done;
}
