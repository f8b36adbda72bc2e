/* engine.h: all that a node does to Valkey or Redis, the "engine", so that tests can put a simulated network
 * in its place. Whether it is one server, a primary behind Sentinel or a Cluster stays behind this interface.
 *
 * Every key and channel carries one of SHARD_TAGS hash tags, whose slots are evenly spaced over a Cluster. */
#ifndef STORE_ENGINE_ENGINE_H
#define STORE_ENGINE_ENGINE_H

#include <hiredis/hiredis.h>
#include <saker/saker.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "store/engine/url.h"

enum { SHARD_TAGS = 64 };

/* In `error.code`: trying again will not help until somebody changes the engine or the URL. */
enum { ENGINE_UNFIT = -1 };

enum engine_sync {
    ENGINE_SYNC_ALWAYS, /* Acknowledge what the engine has synced and its replicas have. */
    ENGINE_SYNC_LOGGED, /* The engine must keep a log and never evict, but is not waited for. */
    ENGINE_SYNC_NONE,
};

enum engine_access { ENGINE_READ, ENGINE_WRITE /* Returns only once the change may be acknowledged. */ };

enum bus_event {
    BUS_QUIET,
    BUS_MESSAGE,
    /* Each publish is answered, in order, by one of these two. */
    BUS_DELIVERED,
    BUS_NO_LISTENER,
    BUS_BROKEN, /* Messages may have been lost, and nothing follows. */
};

/* A subscription to one channel, and a way to publish to others with its tag. Nothing here blocks. */
struct bus {
    /* From here on the actor gets a message whenever `next` may have something. */
    bool (*attach)(struct bus *bus, saker_actor *actor);
    /* For every SAKER_MSG_IO of that actor. */
    void (*on_io)(struct bus *bus, const saker_io_event *event);
    /* A message lasts until the next call. */
    enum bus_event (*next)(struct bus *bus, struct slice *message);
    void (*publish)(struct bus *bus, const char *channel, struct slice message);
    void (*close)(struct bus *bus);
};

/* Calls may come from several threads at once. */
struct engine {
    const struct engine_url *url;
    enum engine_sync sync;
    bool is_cluster;
    /* Counts the events after which a call may reach a server that lacks the latest writes: failovers,
     * restarts and slot moves. */
    _Atomic uint64_t disruptions;

    /* Sends one command and blocks for its reply. It retries for the URL's timeout, so the command must be
     * idempotent. The caller frees the reply. NULL on failure, including an error reply. */
    redisReply *(*call)(struct engine *engine, unsigned tag, enum engine_access access,
                        const struct slice *words, size_t count, struct error *error);
    /* Blocks. The bus is subscribed by the time that it is returned. */
    struct bus *(*subscribe)(struct engine *engine, unsigned tag, const char *channel, struct error *error);
    /* The fewest replicas that a write now waits for, on any shard. -1 if this tag's shard has too few to
     * acknowledge a write. */
    int64_t (*replicas)(struct engine *engine, unsigned tag, struct error *error);
    void (*destroy)(struct engine *engine);
};

/* The rest are the command's words, as slices. */
#define ENGINE_CALL(engine, tag, access, error, ...)                                                         \
    (engine)->call(engine, tag, access, (struct slice[]){__VA_ARGS__},                                       \
                   COUNT_OF(((struct slice[]){__VA_ARGS__})), error)

/* Blocks until the engine's topology is known. The URL must outlive the engine. NULL on failure. */
struct engine *engine_connect(const struct engine_url *url, enum engine_sync sync, struct error *error);

/* One word of a command, formatted into a small buffer: a key, a channel or a number. */
struct word {
    char text[128];
};

PRINTF_LIKE(1, 2) struct word word_of(const char *format, ...);
/* These last to the end of the statement. */
#define WORD(...) slice_of(word_of(__VA_ARGS__).text)
#define NUMBER(number) WORD("%lld", (long long)(number))

/* Replies. NULL reads as nil, so that lookups can be nested and a failure checked once. */

static inline void reply_free(redisReply **reply)
{
    freeReplyObject(*reply);
    *reply = NULL;
}

/* Declares a reply that is freed at the end of its block. */
#define SCOPED_REPLY __attribute__((cleanup(reply_free), unused)) redisReply *

static inline struct slice reply_text(const redisReply *reply)
{
    return reply && reply->str ? (struct slice){reply->str, reply->len} : SLICE("");
}

static inline int64_t reply_number(const redisReply *reply)
{
    return reply ? reply->integer : 0;
}

static inline size_t reply_count(const redisReply *reply)
{
    return reply ? reply->elements : 0;
}

static inline const redisReply *reply_at(const redisReply *reply, size_t index)
{
    return index < reply_count(reply) ? reply->element[index] : NULL;
}

static inline int64_t reply_number_at(const redisReply *reply, size_t index)
{
    return reply_number(reply_at(reply, index));
}

static inline struct slice reply_text_at(const redisReply *reply, size_t index)
{
    return reply_text(reply_at(reply, index));
}

static inline bool reply_is_error(const redisReply *reply, const char *start)
{
    return reply && reply->type == REDIS_REPLY_ERROR && slice_starts_with(reply_text(reply), slice_of(start));
}

/* The value that follows a name, in a list of names and values. */
struct slice reply_field(const redisReply *pairs, const char *name);
/* A field in the text of INFO. A number that is not there reads as 0. */
struct slice info_text(const redisReply *info, const char *name);
int64_t info_number(const redisReply *info, const char *name);

/* The number that stands for a tag between a key's braces, and the cluster slot that it hashes to. Neither
 * may change, since stored keys depend on them. */
unsigned tag_text(unsigned tag);
unsigned tag_slot(unsigned tag);
/* The checksum from which a Cluster takes a key's slot. */
unsigned crc16(struct slice bytes);

#endif
