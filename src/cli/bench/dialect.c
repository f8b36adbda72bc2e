/* dialect.c: saker's protocols, and those to compare it with: beanstalkd, webdis and Redis's sorted sets. */
#include "cli/bench/dialect.h"

#include <stdio.h>

void write_digits(char *to, size_t size, uint64_t number)
{
    for (; size-- > 0; number /= 10) to[size] = (char)('0' + number % 10);
}

/* Of a step's message number `index`. Connections start at different ones, so that all are used at any depth.
 */
static unsigned priority_of(const struct load_client *client, unsigned count, unsigned index)
{
    return (unsigned)(((uint64_t)client->number * count + index) % client->priorities);
}

static bool delivers(enum load_step step)
{
    return step == STEP_TAKE || step == STEP_LEASE || step == STEP_AWAIT;
}

/* A reply is a line that begins with `start`. In a delivery, the body and `end` follow. */
static ssize_t read_lines(struct load_client *client, enum load_step step, struct slice in, const char *start,
                          struct slice end)
{
    const char *newline = memchr(in.data, '\n', in.size);
    if (!newline) return REPLY_INCOMPLETE;
    if (!slice_starts_with(in, slice_of(start)) || slice_starts_with(in, SLICE("$-1"))) return REPLY_WRONG;
    size_t line = (size_t)(newline - in.data) + 1;
    if (!delivers(step)) return (ssize_t)line;

    size_t size = line + client->body.size + end.size;
    if (in.size < size) return REPLY_INCOMPLETE;
    size_t signature = step == STEP_AWAIT ? SIGNATURE_SIZE : 0;
    client->signature = (struct slice){in.data + line, signature};
    bool intact = slice_starts_with(slice_skip(in, line + signature), slice_skip(client->body, signature)) &&
                  slice_starts_with(slice_skip(in, size - end.size), end);
    return intact ? (ssize_t)size : REPLY_WRONG;
}

static unsigned write_memcache(const struct load_client *client, enum load_step step, unsigned count,
                               struct buffer *out)
{
    if (step == STEP_HANDSHAKE) {
        if (!client->token.size) return 0;
        buffer_printf(out, "set auth 0 0 %zu\r\nbench %.*s\r\n", client->token.size + strlen("bench "),
                      SLICE_ARGS(client->token));
        return 1;
    }
    /* Each lease confirms the one before it, which leaves only the last. */
    if (step == STEP_CONFIRM) count = 1;
    static const char *const options[STEP_COUNT] = {[STEP_TAKE] = "",
                                                    [STEP_LEASE] = "/close/open",
                                                    [STEP_CONFIRM] = "/close",
                                                    [STEP_AWAIT] = "/t=86400000"};
    for (unsigned i = 0; i < count; i++) {
        if (step == STEP_PUT)
            buffer_printf(out, "set %s 0 0 %zu\r\n%.*s\r\n", client->queue, client->body.size,
                          SLICE_ARGS(client->body));
        else
            buffer_printf(out, "get %s%s\r\n", client->queue, options[step]);
    }
    return count;
}

static ssize_t read_memcache(struct load_client *client, enum load_step step, struct slice in)
{
    const char *start = delivers(step) ? "VALUE " : step == STEP_CONFIRM ? "END" : "STORED";
    return read_lines(client, step, in, start, SLICE("\r\nEND\r\n"));
}

static void add_resp_command(struct buffer *out, size_t count, const struct slice *words)
{
    buffer_printf(out, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "$%zu\r\n%.*s\r\n", words[i].size, SLICE_ARGS(words[i]));
}

/* A lease is Redis's reliable-queue pattern: a move to the worker's own list, and later a removal. */
static unsigned write_resp(const struct load_client *client, enum load_step step, unsigned count,
                           struct buffer *out)
{
    char held[sizeof client->queue];
    snprintf(held, sizeof held, "bench-held-%u", client->number);
    struct slice queue = slice_of(client->queue);
    const struct {
        size_t count;
        struct slice words[5];
    } commands[STEP_COUNT] = {
        [STEP_HANDSHAKE] = {2, {SLICE("AUTH"), client->token}},
        [STEP_PUT] = {3, {SLICE("RPUSH"), queue, client->body}},
        [STEP_TAKE] = {2, {SLICE("LPOP"), queue}},
        [STEP_LEASE] = {5, {SLICE("LMOVE"), queue, slice_of(held), SLICE("LEFT"), SLICE("RIGHT")}},
        [STEP_CONFIRM] = {4, {SLICE("LREM"), slice_of(held), SLICE("1"), client->body}},
        [STEP_AWAIT] = {3, {SLICE("BLPOP"), queue, SLICE("0")}},
    };
    if (step == STEP_HANDSHAKE) count = client->token.size != 0;
    for (unsigned i = 0; i < count; i++) add_resp_command(out, commands[step].count, commands[step].words);
    return count;
}

static ssize_t read_resp(struct load_client *client, enum load_step step, struct slice in)
{
    static const char *const starts[STEP_COUNT] = {"+OK", ":", "$", "$", ":1", "$"};
    size_t preamble = 0;
    if (step == STEP_AWAIT) {
        if (in.data[0] != '*') return REPLY_WRONG;
        preamble = strlen("*2\r\n$11\r\n\r\n") + strlen(client->queue);
        if (in.size <= preamble) return REPLY_INCOMPLETE;
    }
    ssize_t size = read_lines(client, step, slice_skip(in, preamble), starts[step], SLICE("\r\n"));
    return size > 0 ? size + (ssize_t)preamble : size;
}

/* A priority queue as Redis's users build it: the score is the priority, and the serial keeps equal ones in
 * order. Scores have one width, so that all the requests of a step have one size. */
static unsigned write_zset(const struct load_client *client, enum load_step step, unsigned count,
                           struct buffer *out)
{
    if (step == STEP_HANDSHAKE) return write_resp(client, step, count, out);
    struct slice queue = slice_of(client->queue);
    char score[DECIMAL_ROOM];
    size_t width = (size_t)snprintf(score, sizeof score, "%u", client->priorities - 1);
    for (unsigned i = 0; i < count; i++) {
        write_digits(score, width, priority_of(client, count, i));
        if (step == STEP_PUT)
            add_resp_command(out, 4, (struct slice[]){SLICE("ZADD"), queue, {score, width}, client->body});
        else
            add_resp_command(out, 2, (struct slice[]){SLICE("ZPOPMIN"), queue});
    }
    return count;
}

static void renumber_zset(const struct load_client *client, struct buffer *requests, unsigned count,
                          int64_t first)
{
    size_t each = requests->size / count, body_at = each - strlen("\r\n") - client->body.size;
    for (unsigned i = 0; i < count; i++)
        write_digits(requests->data + i * each + body_at, SERIAL_SIZE, (uint64_t)first + i);
}

/* A pop gives five lines: the array's length, then the member and the score, each after its own. */
static ssize_t read_zset(struct load_client *client, enum load_step step, struct slice in)
{
    enum { LINES = 5, MEMBER = 2 };
    if (step != STEP_TAKE) return read_lines(client, step, in, step == STEP_PUT ? ":1" : "+OK", SLICE(""));
    if (!slice_starts_with(SLICE("*2\r\n"), slice_prefix(in, strlen("*2\r\n")))) return REPLY_WRONG;
    struct slice rest = in;
    for (int line = 0; line < LINES; line++) {
        size_t before = rest.size;
        struct slice text = slice_cut(&rest, '\n');
        if (text.size == before) return REPLY_INCOMPLETE;
        if (line == MEMBER &&
            (text.size != client->body.size + strlen("\r") ||
             !slice_starts_with(slice_skip(text, SERIAL_SIZE), slice_skip(client->body, SERIAL_SIZE))))
            return REPLY_WRONG;
    }
    return (ssize_t)(in.size - rest.size);
}

static unsigned write_beanstalk(const struct load_client *client, enum load_step step, unsigned count,
                                struct buffer *out)
{
    if (step == STEP_HANDSHAKE) {
        buffer_printf(out, "use %s\r\nwatch %s\r\nignore default\r\n", client->queue, client->queue);
        return 3;
    }
    for (unsigned i = 0; i < count; i++) {
        if (step == STEP_PUT)
            buffer_printf(out, "put 0 0 60 %zu\r\n%.*s\r\n", client->body.size, SLICE_ARGS(client->body));
        if (step == STEP_LEASE) buffer_add(out, SLICE("reserve-with-timeout 0\r\n"));
        if (step == STEP_AWAIT) buffer_add(out, SLICE("reserve\r\n"));
    }
    return count;
}

static ssize_t read_beanstalk(struct load_client *client, enum load_step step, struct slice in)
{
    static const char *const starts[STEP_COUNT] = {"", "INSERTED ", "", "RESERVED ", "DELETED", "RESERVED "};
    ssize_t size = read_lines(client, step, in, starts[step], SLICE("\r\n"));
    if (size > 0 && delivers(step)) {
        slice_cut(&in, ' ');
        buffer_add(&client->receipts, SLICE("delete "));
        buffer_add(&client->receipts, slice_cut(&in, ' '));
        buffer_add(&client->receipts, SLICE("\r\n"));
    }
    return size;
}

/* Ends the request line, and adds the headers that every request has. */
static void add_http_headers(const struct load_client *client, struct buffer *out)
{
    buffer_add(out, SLICE(" HTTP/1.1\r\nHost: "));
    buffer_add(out, client->host);
    buffer_add(out, SLICE("\r\n"));
    if (client->token.size) buffer_printf(out, "Authorization: Bearer %.*s\r\n", SLICE_ARGS(client->token));
}

/* Requests for "/VERB/QUEUE". In a put, `joint` and the body follow. */
static unsigned write_gets(const struct load_client *client, enum load_step step, unsigned count,
                           const char *verb, const char *joint, struct buffer *out)
{
    if (step == STEP_HANDSHAKE) return 0;
    for (unsigned i = 0; i < count; i++) {
        buffer_printf(out, "GET /%s/%s", verb, client->queue);
        if (step == STEP_PUT) buffer_printf(out, "%s%.*s", joint, SLICE_ARGS(client->body));
        add_http_headers(client, out);
        buffer_add(out, SLICE("\r\n"));
    }
    return count;
}

static unsigned write_http(const struct load_client *client, enum load_step step, unsigned count,
                           struct buffer *out)
{
    return write_gets(client, step, count, step == STEP_PUT ? "put" : "get", "?msg=", out);
}

static unsigned write_webdis(const struct load_client *client, enum load_step step, unsigned count,
                             struct buffer *out)
{
    return write_gets(client, step, count, step == STEP_PUT ? "RPUSH" : "LPOP", "/", out);
}

#define HTTP_OK SLICE("HTTP/1.1 200")
#define HTTP_CREATED SLICE("HTTP/1.1 201")
#define HTTP_NO_CONTENT SLICE("HTTP/1.1 204")

/* A response that begins with `status`. */
static ssize_t read_response(struct slice in, struct slice status, struct slice *body)
{
    if (!slice_starts_with(status, slice_prefix(in, status.size))) return REPLY_WRONG;
    const struct slice length_name = SLICE("Content-Length:");
    int64_t length = slice_equal(status, HTTP_NO_CONTENT) ? 0 : -1;
    struct slice rest = in;
    for (struct slice line = {0}; line.size != strlen("\r\n");) {
        const char *newline = memchr(rest.data, '\n', rest.size);
        if (!newline) return REPLY_INCOMPLETE;
        line = slice_prefix(rest, (size_t)(newline - rest.data) + 1);
        rest = slice_skip(rest, line.size);
        if (line.size > length_name.size && line.data[length_name.size - 1] == ':' &&
            slice_equal_nocase(slice_prefix(line, length_name.size), length_name))
            slice_to_int(slice_trim(slice_skip(line, length_name.size)), &length);
    }
    if (length < 0) return REPLY_WRONG;
    if (rest.size < (size_t)length) return REPLY_INCOMPLETE;

    *body = slice_prefix(rest, (size_t)length);
    return (ssize_t)(in.size - rest.size + body->size);
}

/* A 200 whose JSON begins with `start` and, in a delivery, holds the body. */
static ssize_t read_json_reply(const struct load_client *client, enum load_step step, struct slice in,
                               struct slice start)
{
    struct slice json;
    ssize_t size = read_response(in, HTTP_OK, &json);
    if (size <= 0) return size;
    bool right = slice_starts_with(json, start) &&
                 (!delivers(step) || slice_starts_with(slice_skip(json, start.size), client->body));
    return right ? size : REPLY_WRONG;
}

static ssize_t read_http(struct load_client *client, enum load_step step, struct slice in)
{
    return read_json_reply(client, step, in, SLICE("{\"s\":1,\"m\":\""));
}

static ssize_t read_webdis(struct load_client *client, enum load_step step, struct slice in)
{
    return read_json_reply(client, step, in, step == STEP_PUT ? SLICE("{\"RPUSH\":") : SLICE("{\"LPOP\":\""));
}

/* With the headers that Amazon's SDKs send, since reading them is part of the cost. It empties `members`. */
static void add_sqs_request(const struct load_client *client, const char *action, struct buffer *members,
                            struct buffer *out)
{
    buffer_printf(members, "\"QueueUrl\":\"http://%.*s/000000000000/%s\"", SLICE_ARGS(client->host),
                  client->queue);
    buffer_printf(
        out,
        "POST / HTTP/1.1\r\nHost: %.*s\r\nAccept-Encoding: identity\r\nX-Amz-Target: AmazonSQS.%s\r\n"
        "Content-Type: application/x-amz-json-1.0\r\nx-amzn-query-mode: true\r\n"
        "User-Agent: saker-bench\r\nX-Amz-Date: 20260101T000000Z\r\n"
        "amz-sdk-invocation-id: %036d\r\namz-sdk-request: attempt=1\r\nContent-Length: %zu\r\n",
        SLICE_ARGS(client->host), action, 0, members->size + 2);
    if (client->token.size)
        buffer_printf(out, "Authorization: Bearer %.*s\r\n", SLICE_ARGS(client->token));
    else
        buffer_printf(out,
                      "Authorization: AWS4-HMAC-SHA256 Credential=bench/20260101/us-east-1/sqs/aws4_request, "
                      "SignedHeaders=content-type;host;x-amz-date;x-amz-target, Signature=%064d\r\n",
                      0);
    buffer_printf(out, "\r\n{%.*s}", SLICE_ARGS(buffer_slice(members)));
    out->failed |= members->failed;
    buffer_free(members);
}

/* Messages go in batches of up to ten, and a lone one by itself. */
static unsigned write_sqs(const struct load_client *client, enum load_step step, unsigned count,
                          struct buffer *out)
{
    enum { BATCH = 10 };
    struct buffer members = {0};
    if (step == STEP_HANDSHAKE) {
        buffer_printf(&members, "\"QueueName\":\"%s\",", client->queue);
        add_sqs_request(client, "CreateQueue", &members, out);
        return 1;
    }
    for (unsigned done = 0; done < count && step != STEP_CONFIRM; done += BATCH) {
        unsigned size = MIN(count - done, BATCH);
        if (step == STEP_LEASE) {
            buffer_printf(&members, "\"MaxNumberOfMessages\":%u,", size);
        } else if (size == 1) {
            buffer_printf(&members, "\"MessageBody\":\"%.*s\",", SLICE_ARGS(client->body));
        } else {
            for (unsigned i = 0; i < size; i++)
                buffer_printf(&members, "%s{\"Id\":\"%u\",\"MessageBody\":\"%.*s\"}%s,",
                              i ? "" : "\"Entries\":[", i, SLICE_ARGS(client->body), i + 1 < size ? "" : "]");
        }
        add_sqs_request(client,
                        step == STEP_LEASE ? "ReceiveMessage"
                        : size == 1        ? "SendMessage"
                                           : "SendMessageBatch",
                        &members, out);
    }
    return (count + BATCH - 1) / BATCH;
}

/* What follows the next `key`, up to `end`. Empty if there is no more. */
static struct slice next_value(struct slice *text, struct slice key, char end)
{
    const char *found = text->size ? memmem(text->data, text->size, key.data, key.size) : NULL;
    *text = slice_skip(*text, found ? (size_t)(found - text->data) + key.size : text->size);
    return slice_cut(text, end);
}

static ssize_t read_sqs(struct load_client *client, enum load_step step, struct slice in)
{
    struct slice json, failed = SLICE("\"Failed\":[]}");
    ssize_t size = read_response(in, HTTP_OK, &json);
    if (size <= 0) return size;
    if (slice_starts_with(json, SLICE("{\"Successful\"")))
        return slice_equal(slice_skip(json, json.size - failed.size), failed) ? size : REPLY_WRONG;
    if (step != STEP_LEASE) return size;

    struct buffer members = {0};
    unsigned count = 0;
    bool intact = true;
    for (struct slice handle; (handle = next_value(&json, SLICE("\"ReceiptHandle\":\""), '"')).size;
         count++) {
        buffer_printf(&members, "%s{\"Id\":\"%u\",\"ReceiptHandle\":\"%.*s\"}", count ? "," : "\"Entries\":[",
                      count, SLICE_ARGS(handle));
        intact &= slice_equal(next_value(&json, SLICE("\"Body\":\""), '"'), client->body);
    }
    buffer_add(&members, SLICE("],"));
    add_sqs_request(client, "DeleteMessageBatch", &members, &client->receipts);
    return count && intact ? size : REPLY_WRONG;
}

/* One request for each message. How long a delivery waits is left to the queue's settings. */
static unsigned write_native(const struct load_client *client, enum load_step step, unsigned count,
                             struct buffer *out)
{
    static const char *const paths[STEP_COUNT] = {
        [STEP_PUT] = "messages", [STEP_TAKE] = "take", [STEP_LEASE] = "lease"};
    if (step == STEP_HANDSHAKE) return 0;
    for (unsigned i = 0; i < count && step != STEP_CONFIRM; i++) {
        buffer_printf(out, "POST /v1/queues/%s/%s", client->queue, paths[step]);
        if (step == STEP_PUT && client->priorities > 1)
            buffer_printf(out, "?priority=%u", priority_of(client, count, i));
        add_http_headers(client, out);
        if (step == STEP_PUT)
            buffer_printf(out, "Content-Length: %zu\r\n\r\n%.*s", client->body.size,
                          SLICE_ARGS(client->body));
        else
            buffer_add(out, SLICE("\r\n"));
    }
    return count;
}

static ssize_t read_native(struct load_client *client, enum load_step step, struct slice in)
{
    struct slice body, status = step == STEP_PUT       ? HTTP_CREATED
                                : step == STEP_CONFIRM ? HTTP_NO_CONTENT
                                                       : HTTP_OK;
    ssize_t size = read_response(in, status, &body);
    if (size <= 0 || !delivers(step)) return size;
    if (step == STEP_LEASE) {
        struct slice head = slice_prefix(in, (size_t)size - body.size);
        struct slice receipt = next_value(&head, SLICE("Saker-Receipt: "), '\r');
        buffer_printf(&client->receipts, "POST /v1/queues/%s/confirm?receipt=%.*s", client->queue,
                      SLICE_ARGS(receipt));
        add_http_headers(client, &client->receipts);
        buffer_add(&client->receipts, SLICE("\r\n"));
    }
    return slice_equal(body, client->body) ? size : REPLY_WRONG;
}

static const struct dialect dialects[] = {
    {"memcache", "127.0.0.1:22133", .takes = true, .leases = true, .waits = true, .write = write_memcache,
     read_memcache},
    {"resp", "127.0.0.1:6380", .takes = true, .leases = true, .waits = true, .write = write_resp, read_resp},
    {"http", "127.0.0.1:8080", .takes = true, .write = write_http, read_http},
    {"native", "127.0.0.1:8080", .takes = true, .leases = true, .has_priorities = true, .write = write_native,
     read_native},
    {"sqs", "127.0.0.1:8080", .leases = true, .binds_queue = true, .write = write_sqs, read_sqs},
    {"beanstalk", "127.0.0.1:11300", .leases = true, .waits = true, .binds_queue = true,
     .write = write_beanstalk, read_beanstalk},
    {"webdis", "127.0.0.1:7379", .takes = true, .write = write_webdis, read_webdis},
    {"zset", "127.0.0.1:6379", .takes = true, .has_priorities = true, .write = write_zset, read_zset,
     renumber_zset},
};

const struct dialect *dialect_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        if (strcmp(name, dialects[i].name) == 0) return &dialects[i];
    return NULL;
}
