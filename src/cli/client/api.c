#include "cli/client/api.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/percent.h"
#include "base/text_file.h"
#include "cli/client/libcurl.h"
#include "connection/tokens.h"

#define CONNECT_TIMEOUT_MS (10 * SECOND_MS)
#define USUAL_TIMEOUT_MS (10 * MINUTE_MS) /* A redrive of millions takes a while. */
#define LARGEST_REPLY GIB
#define USUAL_REPLY (2 * MIB) /* Much larger replies make the server map fresh memory for each. */

#define SET(api, option, value) (libcurl.easy_setopt((api)->handle, CURLOPT_##option, value) == CURLE_OK)

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *choose(const struct option_value *flag, const char *variable)
{
    return flag->given ? flag->text : from_environment(variable);
}

static bool add_header(struct api *api, const char *header)
{
    struct curl_slist *longer = header ? libcurl.slist_append(api->headers, header) : NULL;
    if (longer) api->headers = longer;
    return longer || error_set(&api->error, "out of memory");
}

/* Parses tokens with the server's own code, so that one file serves both, and so that no token can contain a
 * line break that would inject a header. */
static bool read_tokens(struct tokens *tokens, const char *path, const char *secret, struct error *error)
{
    if (!path)
        return tokens_add_secret(tokens, slice_trim(slice_of(secret)), error) ||
               error_set(error, "SAKER_TOKEN: %s", error->text);
    struct buffer text = {0};
    bool done = text_file_read(path, &text, error) && tokens_parse(tokens, path, buffer_slice(&text), error);
    buffer_free(&text);
    return done;
}

static bool add_token(struct api *api, const struct option_value *file)
{
    const char *secret = from_environment("SAKER_TOKEN");
    const char *path = file->given || !secret ? choose(file, "SAKER_TOKEN_FILE") : NULL;
    if (!path && !secret) return true;
    struct tokens *tokens = tokens_create();
    bool done =
        tokens ? read_tokens(tokens, path, secret, &api->error) : error_set(&api->error, "out of memory");
    if (done && tokens) {
        struct buffer header = {0};
        buffer_printf(&header, "Authorization: Bearer %.*s%c", SLICE_ARGS(tokens->by_digest->secret), '\0');
        done = add_header(api, header.failed ? NULL : header.data);
        buffer_free(&header);
    }
    tokens_free(tokens);
    return done;
}

static size_t receive(const char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *reply = context;
    buffer_add(reply, (struct slice){bytes, size * count});
    return reply->failed || reply->size > LARGEST_REPLY ? 0 : size * count;
}

static bool set_base(struct api *api, const char *url)
{
    api->base = slice_trim(slice_of(url ? url : API_DEFAULT_URL));
    while (api->base.size && api->base.data[api->base.size - 1] == '/') api->base.size--;
    if (api->base.size && !strpbrk(api->base.data, "@?#")) return true;
    api->exit_status = EXIT_USAGE;
    return error_set(&api->error, "the server's URL is like " API_DEFAULT_URL ", with no query or password; "
                                  "give a token in SAKER_TOKEN or with --token-file");
}

bool api_open(struct api *api, const struct option_value *server)
{
    *api = (struct api){.timeout_ms = USUAL_TIMEOUT_MS, .exit_status = EXIT_FAILURE};
    if (!set_base(api, choose(&server[SERVER_URL], "SAKER_URL")) || !libcurl_load(&api->error) ||
        !add_header(api, "Expect:") || !add_header(api, "Content-Type:") ||
        !add_token(api, &server[SERVER_TOKEN_FILE]))
        return false;
    const char *authorities = choose(&server[SERVER_CA_FILE], "SAKER_CA_FILE");
    api->handle = libcurl.easy_init();
    bool ready = api->handle && SET(api, HTTPHEADER, api->headers) && SET(api, WRITEFUNCTION, receive) &&
                 SET(api, WRITEDATA, &api->reply) && SET(api, PROTOCOLS_STR, "http,https") &&
                 SET(api, PROXY, "") && SET(api, NOSIGNAL, 1L) && SET(api, TCP_KEEPALIVE, 1L) &&
                 SET(api, PATH_AS_IS, 1L) /* A queue may be named ".." */ &&
                 SET(api, CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS) &&
                 (!authorities || (SET(api, CAINFO, authorities) && SET(api, CAPATH, NULL)));
    return ready || error_set(&api->error, "cannot set libcurl up: it must be version 7.85 or later");
}

void api_close(struct api *api)
{
    if (api->handle) libcurl.easy_cleanup(api->handle);
    if (api->headers) libcurl.slist_free_all(api->headers);
    json_decref(api->document);
    arena_free(&api->tree_memory);
    buffer_free(&api->url);
    buffer_free(&api->reply);
}

void api_begin(struct api *api, const char *method, const char *queue, const char *path)
{
    api->method = method;
    api->separator = '?';
    api->url.size = 0;
    buffer_printf(&api->url, "%.*s/v1%s", SLICE_ARGS(api->base), queue ? "/queues/" : "");
    url_add_encoded(&api->url, slice_of(queue));
    buffer_add(&api->url, slice_of(path));
}

void api_add_segment(struct api *api, struct slice segment)
{
    buffer_add_char(&api->url, '/');
    url_add_encoded(&api->url, segment);
}

void api_add_text(struct api *api, const char *name, struct slice value)
{
    buffer_printf(&api->url, "%c%s=", api->separator, name);
    url_add_encoded(&api->url, value);
    api->separator = '&';
}

void api_add_number(struct api *api, const char *name, int64_t value)
{
    api_add_text(api, name, SLICE(""));
    buffer_add_int(&api->url, value);
}

void api_add_duration(struct api *api, const char *name, int64_t ms)
{
    api_add_number(api, name, ms);
    buffer_add(&api->url, SLICE("ms"));
}

json_t *api_out_of_memory(struct api *api)
{
    error_set(&api->error, "out of memory");
    api->status = 0;
    api->exit_status = EXIT_FAILURE;
    return NULL;
}

static bool fail_in_transit(struct api *api, CURLcode code)
{
    const char *cause = libcurl.easy_strerror(code);
    api->exit_status = EXIT_UNREACHABLE;
    switch (code) {
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        api->exit_status = EXIT_USAGE;
        return error_set(&api->error, "'%.*s' is not the URL of an HTTP server, such as " API_DEFAULT_URL,
                         SLICE_ARGS(api->base));
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        api->exit_status = EXIT_DENIED;
        return error_set(&api->error, "cannot trust %.*s (%s): check the host's name, and --ca-file",
                         SLICE_ARGS(api->base), cause);
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
        return error_set(
            &api->error,
            "cannot reach %.*s (%s): start `saker serve`, or name a server with --url or SAKER_URL",
            SLICE_ARGS(api->base), cause);
    default:
        api->in_doubt = true;
        return error_set(&api->error, "no answer from %.*s (%s)", SLICE_ARGS(api->base), cause);
    }
}

static void fail_as_foreign(struct api *api)
{
    /* A gateway answers like this while the server behind it restarts. */
    api->in_doubt = api->status >= 500;
    api->exit_status = api->in_doubt ? EXIT_UNREACHABLE : EXIT_FAILURE;
    error_set(&api->error, "%.*s answered %ld, but not as saker does: check --url or SAKER_URL",
              SLICE_ARGS(api->base), api->status);
}

static json_t *parse_reply(struct api *api)
{
    api->document = api->status == 204 ? json_object()
                                       : json_loadb(api->reply.data, api->reply.size, JSON_ALLOW_NUL, NULL);
    if (json_is_object(api->document)) return api->document;
    fail_as_foreign(api);
    return NULL;
}

static bool fail_as_refused(struct api *api)
{
    static const struct {
        const char *code, *advice;
        int exit_status;
    } meanings[] = {
        {"unauthorized", ": give a token in SAKER_TOKEN or with --token-file", EXIT_DENIED},
        {"forbidden", "", EXIT_DENIED},
        {"no_such_queue", ": see `saker ls`", EXIT_NOTHING},
        {"no_such_schedule", ": see `saker schedule ls`", EXIT_NOTHING},
        {"no_such_redrive", ": see `saker redrive --list`", EXIT_NOTHING},
        {"queue_full", ": take messages, or raise max_items or max_size with `saker config`", EXIT_FAILURE},
        {"too_large", ": see max_item_size in `saker config`", EXIT_FAILURE},
        {"unavailable", "", EXIT_UNREACHABLE},
        {NULL, "", EXIT_FAILURE},
    };
    if (!parse_reply(api)) return false;
    size_t i = 0;
    while (meanings[i].code && !api_refused_as(api, meanings[i].code)) i++;
    api->exit_status = meanings[i].exit_status;
    api->in_doubt = api_refused_as(api, "unavailable");
    const char *words = member_text(json_object_get(api->document, "error"), "message").data;
    if (!words) return error_set(&api->error, "%.*s answered %ld", SLICE_ARGS(api->base), api->status);
    return error_set(&api->error, "%s%s", words, strchr(words, ':') && i ? "" : meanings[i].advice);
}

bool api_send_unparsed(struct api *api, struct slice body)
{
    json_decref(api->document);
    api->document = NULL;
    api->reply.size = 0;
    api->status = 0;
    api->in_doubt = false;
    char *end = buffer_reserve(&api->url, 1);
    if (end) *end = '\0';
    bool prepared = !api->url.failed && SET(api, URL, api->url.data) &&
                    SET(api, CUSTOMREQUEST, api->method) &&
                    SET(api, TIMEOUT_MS, (long)MAX(api->timeout_ms, 1)) &&
                    SET(api, POSTFIELDSIZE_LARGE, (curl_off_t)body.size) &&
                    SET(api, POSTFIELDS, body.size ? body.data : "") &&
                    (strcmp(api->method, "GET") != 0 || SET(api, HTTPGET, 1L));
    if (!prepared) return api_out_of_memory(api);
    CURLcode code = libcurl.easy_perform(api->handle);
    if (code != CURLE_OK) return fail_in_transit(api, code);
    libcurl.easy_getinfo(api->handle, CURLINFO_RESPONSE_CODE, &api->status);
    return api->status / 100 == 2 || fail_as_refused(api);
}

json_t *api_send_bytes(struct api *api, struct slice body)
{
    return api_send_unparsed(api, body) ? parse_reply(api) : NULL;
}

json_t *api_send(struct api *api)
{
    return api_send_bytes(api, SLICE(""));
}

static const struct json_tree *read_tree(struct api *api, struct arena *arena, struct slice text)
{
    struct json_tree *tree = arena_alloc(arena, sizeof *tree);
    struct tree_rules rules = {.nesting_max = TREE_NESTING_MAX, .values_max = UINT32_MAX};
    if (api->status == 204) text = SLICE("{}");
    enum tree_status status = tree ? tree_read(arena, text, rules, tree) : TREE_NO_MEMORY;
    if (status == TREE_OK && tree->type == TREE_OBJECT) return tree;
    if (status == TREE_NO_MEMORY)
        api_out_of_memory(api);
    else
        fail_as_foreign(api);
    return NULL;
}

const struct json_tree *api_send_for_tree(struct api *api)
{
    if (!api_send_unparsed(api, SLICE(""))) return NULL;
    arena_reset(&api->tree_memory);
    return read_tree(api, &api->tree_memory, buffer_slice(&api->reply));
}

const struct json_tree *api_send_for_tree_in(struct api *api, struct arena *arena)
{
    if (!api_send_unparsed(api, SLICE(""))) return NULL;
    struct slice text = arena_copy(arena, buffer_slice(&api->reply));
    if (text.data) return read_tree(api, arena, text);
    api_out_of_memory(api);
    return NULL;
}

int64_t api_next_batch(const struct api *api, int64_t got)
{
    int64_t fitting = got * USUAL_REPLY / (int64_t)(api->reply.size + 1) + 1;
    return MIN(MIN(MAX(2 * got, API_FIRST_BATCH), fitting), API_LARGEST_BATCH);
}

json_t *api_send_json(struct api *api, const json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT);
    json_t *reply = text ? api_send_bytes(api, slice_of(text)) : api_out_of_memory(api);
    free(text);
    return reply;
}

json_t *api_call(struct api *api, const char *method, const char *queue, const char *path)
{
    api_begin(api, method, queue, path);
    return api_send(api);
}

int64_t api_count_in_reply(const struct api *api, struct slice text)
{
    int64_t count = 0;
    struct slice rest = buffer_slice(&api->reply);
    for (const char *found; rest.size && (found = memmem(rest.data, rest.size, text.data, text.size));
         count++)
        rest = slice_skip(rest, (size_t)(found - rest.data) + text.size);
    return count;
}

bool api_refused_as(const struct api *api, const char *code)
{
    return slice_equal(member_text(json_object_get(api->document, "error"), "code"), slice_of(code));
}

bool api_may_recover(const struct api *api)
{
    return api->exit_status == EXIT_UNREACHABLE || api->status == 429 || api->status == 503 ||
           api->status == 507;
}

int api_report_error(const struct api *api)
{
    return command_fail(api->exit_status, "%s", api->error.text);
}

static int add_dumped(const char *bytes, size_t size, void *out)
{
    buffer_add(out, (struct slice){bytes, size});
    return 0;
}

void add_json(struct buffer *out, const json_t *value)
{
    if (json_dump_callback(value, add_dumped, out, JSON_COMPACT | JSON_ENCODE_ANY) != 0) out->failed = true;
}

void add_json_line(struct buffer *out, const json_t *value)
{
    add_json(out, value);
    buffer_add_char(out, '\n');
}
