/* api.h: one connection to a server's native API, for one thread. Build a request, then send it:
 *     api_begin(api, "POST", queue, "/lease");
 *     api_add_number(api, "count", 10);
 *     json_t *reply = api_send(api);
 * It connects when it must, follows no redirect and uses no proxy, so a token goes only where it was aimed.
 */
#ifndef CLI_CLIENT_API_H
#define CLI_CLIENT_API_H

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/json_tree.h"
#include "cli/command.h"

#define API_DEFAULT_URL "http://127.0.0.1:8080"

struct api {
    int64_t timeout_ms; /* For each request. The owner may change it. */

    /* The outcome of the last request. */
    long status;         /* HTTP's, or 0 without an answer. */
    struct buffer reply; /* The body as it came. */
    struct error error;
    int exit_status; /* The exit status for this failure. */
    bool in_doubt;   /* It failed, but the server may have acted on it. */

    struct slice base;
    const char *method;
    struct buffer url;
    char separator;
    json_t *document;
    struct arena tree_memory;
    struct json_tree tree;
    void *handle;
    struct curl_slist *headers;
};

/* Takes the values of server_options. It does not connect yet. Close it, whatever the outcome. */
MUST_CHECK bool api_open(struct api *api, const struct option_value *server);
void api_close(struct api *api);

/* The path follows /v1/queues/QUEUE, or /v1 if `queue` is NULL. */
void api_begin(struct api *api, const char *method, const char *queue, const char *path);
/* Adds to the path, before any parameter. */
void api_add_segment(struct api *api, struct slice segment);
void api_add_text(struct api *api, const char *name, struct slice value);
void api_add_number(struct api *api, const char *name, int64_t value);
void api_add_duration(struct api *api, const char *name, int64_t ms);

/* These send the request, which may be sent again. They return the reply's object, which lasts until the next
 * request and is empty if there was no body, or NULL on failure. */
json_t *api_send(struct api *api);
json_t *api_send_bytes(struct api *api, struct slice body);
json_t *api_send_json(struct api *api, const json_t *body);
/* As api_send, for a reply that holds messages: see json_tree.h. */
const struct json_tree *api_send_for_tree(struct api *api);
/* Hands over what the last tree lies in and points to, so that its members outlast the next request. */
void api_take_tree_memory(struct api *api, struct arena *tree_memory, struct buffer *text);
/* Sends without parsing the reply. For a long list of results, which holds no text of the user's, so that
 * api_count_in_reply can search it far faster than it could be parsed. */
MUST_CHECK bool api_send_unparsed(struct api *api, struct slice body);
int64_t api_count_in_reply(const struct api *api, struct slice text);
/* Builds and sends a request without parameters. */
json_t *api_call(struct api *api, const char *method, const char *queue, const char *path);

/* After a failure. */
bool api_refused_as(const struct api *api, const char *code);
/* Whether the same request may well succeed later. */
bool api_may_recover(const struct api *api);
/* Prints the error, and returns its exit status. */
int api_report_error(const struct api *api);
/* Records a failure that is not the server's. Returns NULL. */
json_t *api_out_of_memory(struct api *api);

/* Members of a reply. One that is missing, or of another type, reads as 0 or as empty with NULL data. */

static inline int64_t member_number(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static inline struct slice member_text(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return (struct slice){json_string_value(value), json_string_length(value)};
}

/* A queue's messages, in all states. */
static inline int64_t queue_depth(const json_t *queue)
{
    return member_number(queue, "ready") + member_number(queue, "delayed") + member_number(queue, "leased");
}

/* Both add the value as JSON without line breaks; the second then ends the line. */
void add_json(struct buffer *out, const json_t *value);
void add_json_line(struct buffer *out, const json_t *value);

#endif
