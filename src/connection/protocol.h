/* protocol.h: how a protocol plugs into the connection actor.
 *
 * The connection calls `parse` again and again on what it has read. Each call adds a request with its
 * operations. These go to the store as one batch, and then each request's reply function runs, in order,
 * and appends to the one buffer that is sent. Nothing is parsed while a batch is unanswered.
 *
 *     static size_t parse(struct client *client, char *input, size_t size)
 *     {
 *         if (the request is not all there) return 0;
 *         struct request *request = request_add(client, reply_length, 1);
 *         if (!request) return 0;
 *         struct op *op = request_ops(client, request);
 *         op->kind = OP_COUNT;
 *         op->queue = a slice of input;
 *         return the request's length;
 *     }
 *
 * When a function here returns NULL, memory has run out: just return. The connection drops the unfinished
 * request, answers the earlier ones and closes. It does the same when `out->failed` is set.
 * Everything runs on the connection's own thread. */
#ifndef CONNECTION_PROTOCOL_H
#define CONNECTION_PROTOCOL_H

#include "base/arena.h"
#include "connection/service.h"
#include "queue/op.h"

struct client;
struct request;
struct token;

/* `ops` are the request's `op_count` operations, with their results, which end when the function returns. */
typedef void reply_fn(struct client *client, struct request *request, const struct op *ops,
                      struct buffer *out);

enum refusal {
    REFUSAL_NONE,
    REFUSAL_NO_TOKEN,   /* No valid credentials were presented. */
    REFUSAL_FORBIDDEN,  /* The token lacks the right, or may not touch the queue. */
    REFUSAL_OVERLOADED, /* Try again shortly. */
    REFUSAL_TOO_LARGE,  /* An unfinished request has passed the limit on buffered input. */
    REFUSAL_TOO_SLOW,   /* An unfinished request has taken too long to arrive. */
};

enum { INPUT_PADDING = 8 };

struct protocol {
    const char *name;
    size_t state_size;                    /* Of `client->state`, which starts as zeros. Keep it small. */
    void (*open)(struct client *client);  /* Optional. A connection that is refused gets only `close`. */
    void (*close)(struct client *client); /* Optional. Frees what the state points to. */
    /* Reads at most one request from the start of `input`, which is never empty and is followed by
     * INPUT_PADDING zeros, and returns the number of bytes that it is done with. It may consume bytes and add
     * no request, or add one and consume nothing (an interim reply). It may rewrite the input in place.
     * Consumed bytes stay where they are until the request is answered, so operations and contexts can point
     * at them. 0 means that more input is needed. The same bytes then come again with more after them,
     * perhaps at another address. To stay linear, keep offsets (never pointers) in the state, or call
     * client_need_bytes. */
    size_t (*parse)(struct client *client, char *input, size_t size);
    /* Runs in place of a request's reply function; none of its operations ran. `request` is NULL when the
     * whole connection is refused, and it then closes. `cause` is UTF-8 without control characters, and may
     * quote a queue's name. */
    void (*refuse)(struct client *client, struct request *request, enum refusal why, const char *cause,
                   struct buffer *out);
    /* HTTP clients retry, so under overload their puts are refused, while other protocols' puts are held
     * back. On a port that is not HTTP's, the connection closes if it sees an HTTP request. */
    bool is_http;
    /* Its clients are asked for no token, and may do anything, so the operator has to opt in. */
    bool has_no_login;
};

/* What a request needs besides the rights for its operations, which the connection works out itself. */
enum request_need {
    NEED_TOKEN,      /* The default: any valid token. */
    NEED_NOTHING,    /* Logging in, health checks, syntax errors, quitting. Operations are still checked. */
    NEED_ALL_QUEUES, /* A token without patterns. */
    NEED_ADMIN,
};

enum request_action {
    ACTION_NONE,
    ACTION_RELOAD,  /* Reloads the settings before the reply, which reads `request->reload_error`. */
    ACTION_UNBLOCK, /* Ends another connection's wait before the reply: see `request->unblock`. */
    ACTION_SHUTDOWN /* Begins a clean shutdown. The reply is still sent. */
};

enum { REQUEST_CONTEXT_SIZE = 40 };

struct request {
    reply_fn *reply;
    uint32_t op_count; /* Read only. */
    uint8_t need;      /* enum request_need */
    uint8_t action;    /* enum request_action; see request_act. */
    uint8_t refusal;   /* enum refusal; private to the connection, as is the next field. */
    union {
        const struct token *token; /* That it was allowed with, or NULL. */
        const char *refusal_cause; /* Once it is refused. */
    };
    union {
        /* The codec's reply context, zeroed; see REQUEST_CONTEXT. Save here whatever the reply needs of the
         * codec's state, since later requests are parsed, and may change that state, before this one is
         * answered. */
        unsigned char context[REQUEST_CONTEXT_SIZE];
        const char *reload_error; /* In the reply to ACTION_RELOAD: the cause, or NULL on success. */
        struct {
            uint64_t client_id;
            bool as_error;
            bool done; /* Result: that client was waiting, and this ended its wait. */
        } unblock;
    };
};

/* The request's context as a pointer to the codec's own struct. It does not compile if that is too large. */
#define REQUEST_CONTEXT(request, type)                                                                       \
    ((type *)(void *)((request)->context + 0 * sizeof(char[sizeof(type) <= REQUEST_CONTEXT_SIZE ? 1 : -1])))

/* A connection as its codec sees it. */
struct client {
    void *state; /* The codec's. */
    struct service *service;
    bool tls : 1;

    /* The rest is private to the connection and the functions below. */
    bool closing : 1, frees_input_early : 1;
    bool barrier, out_of_memory;
    uint32_t request_count, request_capacity, op_capacity;
    uint32_t bytes_needed, discard;
    struct request *requests; /* One block holds these and then the batch's operations. */
    struct arena scratch;
    struct batch batch;
};

/* Building requests. Pointers to requests and operations last only until the next one is added. */

bool client_make_room(struct client *client, size_t requests, size_t ops);

static inline struct op *zero_ops(struct op *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        /* In halves, which GCC does inline. */
        memset(&ops[i], 0, sizeof *ops / 2);
        memset((char *)&ops[i] + sizeof *ops / 2, 0, sizeof *ops / 2);
    }
    return ops;
}

static inline struct request *client_newest(const struct client *client)
{
    return client->requests + client->request_count - 1;
}

/* `request` is the newest. Only while parsing. */
static inline struct op *request_ops(struct client *client, const struct request *request)
{
    return client->batch.ops + (client->batch.count - request->op_count);
}

/* Adds zeroed operations to the newest request, and returns the first of them. Only while parsing. */
static inline struct op *request_add_ops(struct client *client, size_t count)
{
    if (count > client->op_capacity - client->batch.count && !client_make_room(client, 0, count)) return NULL;
    struct op *ops = client->batch.ops + client->batch.count;
    client->batch.count += (uint32_t)count;
    client_newest(client)->op_count += (uint32_t)count;
    return zero_ops(ops, count);
}

/* Adds a request with `op_count` zeroed operations. With none, it just keeps its place among the replies. */
static inline struct request *request_add(struct client *client, reply_fn *reply, size_t op_count)
{
    bool is_full = client->request_count == client->request_capacity ||
                   op_count > client->op_capacity - client->batch.count;
    if (is_full && !client_make_room(client, 1, op_count)) return NULL;
    struct request *request = &client->requests[client->request_count++];
    *request = (struct request){.reply = reply, .op_count = (uint32_t)op_count};
    client->batch.count += (uint32_t)op_count;
    zero_ops(request_ops(client, request), op_count);
    return request;
}

/* Takes back the newest request's operations, as when a later argument turns out bad. Only while parsing. */
static inline void request_drop_ops(struct client *client)
{
    client->batch.count -= client_newest(client)->op_count;
    client_newest(client)->op_count = 0;
}

/* Uninitialised memory that lasts until the request has been answered in full, for drafts, decoded names or a
 * larger context. A waiting connection that allocates none holds none. */
static inline void *client_alloc(struct client *client, size_t size)
{
    void *memory = arena_alloc(&client->scratch, size);
    if (!memory) client->out_of_memory = true;
    return memory;
}

/* A copy in client_alloc memory. Its `data` is NULL when out of memory. */
static inline struct slice client_copy(struct client *client, struct slice bytes)
{
    struct slice copy = arena_copy(&client->scratch, bytes);
    if (!copy.data) client->out_of_memory = true;
    return copy;
}

/* Copies a buffer as client_copy does, and frees it. A buffer that has failed counts as running out of
 * memory. */
struct slice client_keep(struct client *client, struct buffer *bytes);

/* As client_alloc, for the last allocation of a request that may wait long. It lets the connection free the
 * input and all earlier allocations during the wait, if no other request needs them. So the request must no
 * longer point to either. */
void *client_alloc_detached(struct client *client, size_t size);

/* False while client_alloc memory, over all connections, fills buffer_memory. Ask before an allocation that
 * is many times the size of the input. */
bool client_may_allocate_much(const struct client *client);

/* Ends the batch: nothing more is parsed until the requests so far are answered. Call it for a request that
 * may continue, or whose reply changes how later ones are parsed. */
static inline void client_barrier(struct client *client)
{
    client->barrier = true;
}

/* Asks the server to act before it answers this request, which must have no operations. The batch ends here.
 * A reload or a shutdown needs admin rights. */
static inline void request_act(struct client *client, struct request *request, enum request_action action)
{
    request->action = (uint8_t)action;
    client_barrier(client);
}

/* From the reply function of a request that was parsed with client_barrier: gives it `count` new zeroed
 * operations, and returns them. Once the output so far has left they run, and then `request->reply`, which
 * may be changed, is called again. A count of 0 just writes a long reply in parts. The old `ops` stay
 * readable until the function returns, but the new ones must not point into their results: use client_copy.
 * If the client has gone, the request may end without that further call. */
struct op *request_continue(struct client *client, struct request *request, size_t count);

/* Controlling how input is read. */

/* Before returning 0 from parse: do not call again until the input is `size` bytes long. */
static inline void client_need_bytes(struct client *client, size_t size)
{
    client->bytes_needed = (uint32_t)MIN(size, UINT32_MAX);
}

/* From parse: the `count` bytes that follow those consumed are dropped as they arrive. */
static inline void client_discard(struct client *client, uint32_t count)
{
    client->discard = count;
}

/* Nothing more is parsed, and the connection closes once the requests so far are answered. */
static inline void client_close(struct client *client)
{
    client->closing = client->barrier = true;
}

/* For a codec whose own allocation failed. */
static inline void client_out_of_memory(struct client *client)
{
    client->out_of_memory = true;
}

/* The largest body that any queue accepts. Buffer no more than this for one message. */
static inline size_t client_largest_body(const struct client *client)
{
    return (size_t)atomic_load_explicit(&client->service->store->largest_body, memory_order_relaxed);
}

/* True once the peer has stopped sending or the server is shutting down. Waits then end at once, so a
 * request that continues in a loop should finish. */
bool client_is_ending(const struct client *client);

/* A number that no other connection of this process has had. */
uint64_t client_id(const struct client *client);

/* Logs a client's mistake with its address, at a bounded rate. Never pass a secret. */
PRINTF_LIKE(2, 3) void client_log(const struct client *client, const char *format, ...);

/* Logs who made a change that is no operation; the connection sees to those that are. `details` are further
 * fields, as name=value, and hold none of the client's own text. */
void client_audit(const struct client *client, const struct request *request, const char *action,
                  struct slice details);

/* As client_log, but only the first time that any client makes the mistake of this name. After a few hundred
 * different ones it logs no more. */
PRINTF_LIKE(3, 4)
void client_log_once(const struct client *client, struct slice name, const char *format, ...);

/* From parse: a W3C traceparent, for the slow-request log. A malformed one is ignored. */
void client_trace(struct client *client, struct slice traceparent);

/* Credentials. After each call of parse, the connection checks what it added against the token then in
 * force, so a codec only passes credentials on. HTTP logs in or out for every request. */

/* False when the server has no tokens: everything is then allowed, and any login succeeds. */
bool client_needs_token(const struct client *client);
/* Whether a valid token is in force, or none is needed. */
bool client_is_logged_in(const struct client *client);
/* False for a token with queue patterns. Show such a client no server-wide statistics, as those reveal other
 * clients' work. */
bool client_sees_all_queues(const struct client *client);
/* From parse. The secret alone selects the token: ignore any user name. A failure logs the client out. */
bool client_login(struct client *client, struct slice secret);
void client_logout(struct client *client);
/* For signed requests: logs in with the token of that name, if `verify` accepts its secret. */
bool client_login_signed(struct client *client, struct slice name,
                         bool (*verify)(struct slice secret, void *argument), void *argument);

#endif
