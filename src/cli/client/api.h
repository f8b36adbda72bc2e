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

/* Of messages in a request or a reply. Each batch waits for the disk, so the largest is all that the API
 * takes. */
enum { API_FIRST_BATCH = 16, API_LARGEST_BATCH = 10000 };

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
/* As api_send, and several times faster: for a reply that may be long. See json_tree.h. */
const struct json_tree *api_send_for_tree(struct api *api);
/* The same, but the tree and its text last as long as the arena. */
const struct json_tree *api_send_for_tree_in(struct api *api, struct arena *arena);
/* How many messages to ask for, after a reply that held `got`. It doubles until a reply would be 2 MiB. */
int64_t api_next_batch(const struct api *api, int64_t got);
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
static inline int64_t queue_depth(const struct json_tree *queue)
{
    return tree_get_integer(queue, "ready") + tree_get_integer(queue, "delayed") +
           tree_get_integer(queue, "leased");
}

/* Both add the value as JSON without line breaks; the second then ends the line. */
void add_json(struct buffer *out, const json_t *value);
void add_json_line(struct buffer *out, const json_t *value);

#endif
