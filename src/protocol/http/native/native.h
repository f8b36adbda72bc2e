/* native.h: what the parts of the /v1/ API share. openapi.yaml is its reference. */
#ifndef PROTOCOL_HTTP_NATIVE_NATIVE_H
#define PROTOCOL_HTTP_NATIVE_NATIVE_H

#include "base/json.h"
#include "protocol/http/json_body.h"

enum { NATIVE_BATCH_MAX = 10000, NATIVE_REPEATS_MAX = 100 };

enum native_param {
    PARAM_AFTER,
    PARAM_AFTER_NAME,
    PARAM_ALLOW_UNDELIVERABLE,
    PARAM_AT,
    PARAM_ATTRIBUTE,
    PARAM_BACKGROUND,
    PARAM_CONTAINS,
    PARAM_COUNT,
    PARAM_CREATE,
    PARAM_CURSOR,
    PARAM_DEAD_LETTER_QUEUE,
    PARAM_DEDUPE_KEY,
    PARAM_DELAY,
    PARAM_DRY_RUN,
    PARAM_FIRST_ID,
    PARAM_GROUP,
    PARAM_GROUP_CURSOR,
    PARAM_ID,
    PARAM_LEASE,
    PARAM_LEASED,
    PARAM_LIMIT,
    PARAM_MIN_DELIVERIES,
    PARAM_OLDER_THAN,
    PARAM_OR,
    PARAM_OWN_RULES,
    PARAM_PREFIX,
    PARAM_PRIORITY,
    PARAM_RATE,
    PARAM_RECEIPT,
    PARAM_RETRY,
    PARAM_SOURCE,
    PARAM_SPEND_TRY,
    PARAM_STATE,
    PARAM_TO,
    PARAM_TTL,
    PARAM_WAIT,
    PARAM_KINDS
};
#define PARAM_BIT(param) (UINT64_C(1) << (param))

struct native_repeat {
    struct slice value;
    struct native_repeat *next;
};

/* A request's path and query, decoded and checked. */
struct native_args {
    enum op_kind kind;     /* The route's, for handlers that serve several. */
    struct slice name, id; /* The path's variable segments. */
    uint64_t given;        /* A PARAM_BIT for each value that is set. */
    union {
        int64_t number; /* Also a duration or a time in ms, a rate an hour, a switch, or a set of message
                           states. */
        struct slice text;
        struct {
            struct native_repeat *first, *last;
            uint32_t count;
        } list;
    } values[PARAM_KINDS];
};

/* `allowed` has a PARAM_BIT for each of the route's parameters. False once the call has been rejected. */
bool native_read_params(struct http_call *call, uint64_t allowed, struct native_args *args);

static inline bool native_given(const struct native_args *args, enum native_param param)
{
    return args->given & PARAM_BIT(param);
}

static inline int64_t native_number(const struct native_args *args, enum native_param param,
                                    int64_t otherwise)
{
    return native_given(args, param) ? args->values[param].number : otherwise;
}

static inline struct slice native_text(const struct native_args *args, enum native_param param)
{
    return native_given(args, param) ? args->values[param].text : (struct slice){0};
}

/* A `count` or `limit`, which must be from 1 to `most`. `count` is left alone if it was not given. */
bool native_count(struct http_call *call, const struct native_args *args, enum native_param param,
                  int64_t most, uint32_t *count);

/* An empty value, as from an unset shell variable, must not come to mean every message. */
bool native_check_not_empty(struct http_call *call, const struct native_args *args, enum native_param param);

#define native_invalid(call, ...) http_reject(call, 400, "invalid", __VA_ARGS__)

/* An empty object does not count, as some clients send one with every POST. */
bool native_has_body(const struct http_call *call);
/* Parses the body as an object with only the members in `names`, which ends in NULL, and passes it on. */
void native_with_body(struct http_call *call, const struct native_args *args, const char *const *names,
                      void (*use)(struct http_call *call, const struct native_args *args,
                                  const struct json_tree *body));

/* Begins a 200 response and its JSON object, and returns the mark that native_close takes. If `op` is given
 * and failed, it writes that instead and returns 0. */
size_t native_open(struct buffer *out, struct request *request, const struct op *op);
void native_close(struct buffer *out, struct request *request, size_t mark);
/* The member "error". */
void native_add_error(struct buffer *out, const struct http_error *error);
const char *native_state_name(enum message_state state);

/* Reads the path's last segment as the id of a `noun`. False once the call has been rejected. */
bool native_read_id(struct http_call *call, const struct native_args *args, const char *noun, int64_t *id);

/* Handlers add operations, and may replace the reply function that their route names. */
typedef void native_handler(struct http_call *call, const struct native_args *args);

/* put.c. The first two read the member `at` or `priority`, and leave the result alone if there is none. */
bool native_read_at(struct http_call *call, const struct json_tree *object, int64_t *at);
bool native_read_priority(struct http_call *call, const struct json_tree *object, int64_t *priority);
/* Likewise a member that is a whole number, 0 or more. */
bool native_read_milliseconds(struct http_call *call, const struct json_tree *object, const char *name,
                              int64_t *ms);
/* Packs the query's attributes, and leaves the result alone if there are none. */
bool native_read_query_attributes(struct http_call *call, const struct native_args *args,
                                  struct slice *packed);
native_handler native_put, native_put_lines, native_put_batch;
reply_fn native_reply_put, native_reply_put_lines, native_reply_put_batch;
#define NATIVE_DRAFT_MEMBERS                                                                                 \
    "body", "body_base64", "delay_ms", "at", "ttl_ms", "priority", "group", "tenant", "dedupe_key",          \
        "source", "attributes"
/* Reads those members of an object, and ignores any others. */
bool native_read_draft(struct http_call *call, const struct json_tree *object, struct draft *draft);

/* messages.c */
native_handler native_fetch, native_browse, native_on_message;
reply_fn native_reply_message, native_reply_browse, native_reply_found;
/* An object, with the members that a request of this kind shows. */
void native_add_message(struct buffer *out, const struct message *message, enum op_kind kind);
/* The member "next", which is null for an id of 0. */
void native_add_next(struct buffer *out, int64_t id);
/* One member: as text if the bytes are UTF-8. */
void native_add_bytes(struct buffer *out, const char *as_text, const char *as_base64, struct slice bytes);
/* The member "attributes", which is not the first. */
void native_add_attributes(struct buffer *out, struct slice packed);

/* settle.c */
native_handler native_settle, native_fail;
reply_fn native_reply_done;

/* search.c */
#define SEARCH_PARAMS                                                                                        \
    (PARAM_BIT(PARAM_CONTAINS) | PARAM_BIT(PARAM_GROUP) | PARAM_BIT(PARAM_ATTRIBUTE) |                       \
     PARAM_BIT(PARAM_FIRST_ID) | PARAM_BIT(PARAM_SOURCE))
/* Turns the call's browse into a search by those. */
void native_search(struct http_call *call, const struct native_args *args, struct op *browse);

/* schedules.c */
native_handler native_set_schedule, native_on_schedule, native_list_schedules;
reply_fn native_reply_schedule, native_reply_schedules;

/* queues.c */
native_handler native_list, native_on_queue, native_count_matching, native_flush;
reply_fn native_reply_list, native_reply_queue, native_reply_count;

/* redrive.c */
native_handler native_redrive, native_cancel_redrive;
reply_fn native_reply_redrive, native_reply_redrive_task, native_reply_redrive_tasks;

/* reschedule.c */
native_handler native_reschedule;
reply_fn native_reply_id;

/* groups.c */
native_handler native_list_groups, native_set_group;
reply_fn native_reply_groups, native_reply_group;
/* The member "rate". */
void native_add_rate(struct buffer *out, int64_t per_hour);

/* settings.c */
native_handler native_create, native_configure, native_pause, native_resume;
reply_fn native_reply_settings, native_reply_setting_table;

/* server.c */
native_handler native_set_mode, native_openapi;
reply_fn native_reply_server, native_reply_openapi;
/* stages.c */
native_handler native_stages, native_change_stage;
reply_fn native_reply_stages, native_reply_stage_change;
/* metrics.c */
native_handler native_metrics;
reply_fn native_reply_metrics;

#endif
