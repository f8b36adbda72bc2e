/* sqs.h: what SQS's actions share. An action reads parameters, adds operations and writes members, and
 * never knows whether the client speaks JSON or Query. */
#ifndef PROTOCOL_SQS_SQS_H
#define PROTOCOL_SQS_SQS_H

#include "protocol/http/call.h"
#include "protocol/sqs/digest.h"
#include "protocol/sqs/params.h"
#include "protocol/sqs/writer.h"
#include "queue/fifo.h"
#include "queue/receipt.h"

#define SQS_NAMESPACE "http://queue.amazonaws.com/doc/2012-11-05/"
#define SQS_ACCOUNT "000000000000"
#define SQS_BAD_VALUE "InvalidParameterValueException"
/* Amazon's words, which some clients look for. The first takes a value and a name; a reason follows. */
#define SQS_INVALID_VALUE "Value %.*s for parameter %s is invalid. Reason: "
#define SQS_MISSING "The request must contain the parameter %s."
/* Names of attributes and labels that clients cannot give, as Amazon reserves the prefixes. */
#define SQS_TRACE_ATTRIBUTE "AWS.TraceHeader"
#define SQS_OWN_LABEL "label.aws:"

enum {
    SQS_BATCH_MAX = 10,
    SQS_NAME_MAX = 80,
    SQS_SEQUENCE_SIZE = 20,
    SQS_HANDLE_MAX = RECEIPT_TEXT_MAX + 8,
    SQS_VISIBILITY_MAX = 43200,
    SQS_WAIT_MAX = 20
};

/* One request. It lasts until the reply has been written. */
struct sqs {
    struct client *client;
    const struct sqs_action *action;
    struct json_tree *params;
    struct slice queue, host, region;
    struct slice trace;       /* The X-Amzn-Trace-Id header. */
    size_t bytes;             /* Of the messages being sent. */
    struct http_error *fault; /* From sqs_fail. */
    /* For an action that may take two rounds: fills in the second's operation from the first's results, or
     * returns false if none is needed. */
    bool (*then)(struct sqs *sqs, const struct op *ops, struct op *next);
    void *data; /* The action's. */
    uint32_t data_size;
    bool fifo;
    bool is_one_put;   /* The batch's entries share an operation, and so are stored or refused together. */
    bool spoils_batch; /* An entry's `fault` fails the whole call. */
};

/* Adds operations. False after sqs_fail, or when out of memory. For an action that has a batch form, it
 * adds one operation, and only on success; `params` is then one entry. */
typedef bool action_run(struct sqs *sqs, const struct json_tree *params);
/* Writes the result's members. */
typedef void action_write(struct sqs *sqs, const struct op *ops, struct writer *to);
/* Whether an operation whose status is not OP_OK has failed. It may reword `error`. */
typedef bool action_classify(struct sqs *sqs, const struct op *op, struct http_error *error);

struct sqs_action {
    const char *name;
    action_run *run;
    action_write *write;       /* Or NULL, if it has no result. */
    action_classify *classify; /* Or NULL: all but OP_EMPTY are failures. */
    bool classifies_ok;        /* `classify` is asked about OP_OK too. */
    bool no_queue;             /* It takes no QueueUrl. */
    /* It adds one operation, which may wait. Its reply then has no `params`, `host` or `fault`, and `data` is
     * a copy of `data_size` bytes. */
    bool waits;
    const char *entry; /* For a batch: the XML element of each entry's result. */
    /* For sqs_on_queue: the action's one operation. */
    enum op_kind kind;
    uint16_t flags;
};

/* params.c */
/* Notes why the action, or the entry, failed. `type` is a row of errors.c. Returns false. */
PRINTF_LIKE(3, 4) bool sqs_fail(struct sqs *sqs, const char *type, const char *format, ...);
/* For an action_classify: gives the error another type and message. Returns true. */
PRINTF_LIKE(4, 5)
bool sqs_reword(struct sqs *sqs, struct http_error *error, const char *type, const char *format, ...);
/* These two fail in Amazon's words. */
PRINTF_LIKE(4, 5)
bool sqs_bad_value(struct sqs *sqs, const char *name, struct slice value, const char *reason_format, ...);
bool sqs_missing(struct sqs *sqs, const char *name);

bool sqs_require(struct sqs *sqs, const struct json_tree *params, const char *name, struct slice *text);
/* An absent number is left as it was, and an absent collection is NULL. */
bool sqs_number(struct sqs *sqs, const struct json_tree *params, const char *name, int64_t least,
                int64_t most, int64_t *number);
bool sqs_collection(struct sqs *sqs, const struct json_tree *params, const char *name, enum tree_type type,
                    const struct json_tree **collection);
/* In milliseconds, or OP_FROM_SETTINGS if absent. */
bool sqs_seconds(struct sqs *sqs, const struct json_tree *params, const char *name, int64_t most,
                 int64_t *ms);
/* A group's or an attempt's id, or the like. `data` is NULL if absent. */
bool sqs_key(struct sqs *sqs, const struct json_tree *params, const char *name, struct slice *key);

/* sqs.c */
/* An operation on the request's queue, which must exist. NULL when out of memory. */
struct op *sqs_add_op(struct sqs *sqs, enum op_kind kind);

/* names.c */
/* Letters, digits, - and _, up to 80 of them. */
bool sqs_is_word(struct slice text);
bool sqs_name_valid(struct slice queue);
/* What follows the last `separator`: a queue's name, from its URL or ARN. */
struct slice sqs_last_part(struct slice text, char separator);
/* Both last as long as the request, and are empty when out of memory. */
struct slice sqs_url(struct sqs *sqs, struct slice queue);
struct slice sqs_arn(struct sqs *sqs, struct slice queue);
/* For one of the store's ids. Each `generation` gives it another. */
struct slice sqs_uuid(const struct sqs *sqs, int64_t id, uint32_t generation, char text[UUID_TEXT_SIZE]);

/* errors.c */
http_error_fn sqs_write_json_error, sqs_write_xml_error, sqs_write_query_json_error;
/* For the form that the request is to be answered in. */
struct writer sqs_writer(struct buffer *out, const struct http_context *context);
/* Writes the members of a batch's failed entry. */
void sqs_write_entry_error(struct writer *to, const struct http_error *error);
/* Begins a response with the headers that all have. The id is for the Query protocol's body. */
size_t sqs_open_response(struct buffer *out, const struct http_context *context, int status,
                         const char *error_code, char *request_id);

/* send.c */
action_run sqs_send;
action_write sqs_write_sent;
action_classify sqs_classify_send;
size_t sqs_size_limit(const struct sqs *sqs);
struct slice sqs_sequence_number(int64_t id, char text[SQS_SEQUENCE_SIZE]);

/* receive.c */
action_run sqs_receive;
action_write sqs_write_received;
action_classify sqs_classify_receive;
/* Whether a list of names and patterns, which may be NULL, takes in the name. */
bool sqs_asks_for(const struct json_tree *names, struct slice name);

/* settle.c */
action_run sqs_delete, sqs_change_visibility;
action_classify sqs_classify_delete, sqs_classify_visibility;
/* A receipt handle is a receipt and a digest of the queue's name. */
struct slice sqs_handle(const struct sqs *sqs, struct receipt receipt, char text[SQS_HANDLE_MAX]);

/* queues.c */
action_run sqs_get_url, sqs_list, sqs_list_sources, sqs_on_queue;
action_run sqs_tag, sqs_untag, sqs_refuse_permissions;
action_write sqs_write_url, sqs_write_list, sqs_write_sources, sqs_write_tags;
/* Appends a pair for each of `tags`: a map sets labels, and a list removes them. */
bool sqs_add_tags(struct sqs *sqs, const struct json_tree *tags, struct setting_pair **end);
/* From an OP_CONFIGURE's result. For one that is not there: NULL, a slice whose `data` is NULL, and 0. */
const struct setting_pair *sqs_find_setting(const struct op *op, const char *name);
struct slice sqs_setting(const struct op *op, const char *name);
int64_t sqs_setting_number(const struct op *op, const char *name);

/* queue_attributes.c */
action_run sqs_create, sqs_set_attributes, sqs_get_attributes;
action_write sqs_write_attributes;
action_classify sqs_classify_create, sqs_classify_attributes;

/* move.c */
action_run sqs_start_move, sqs_list_moves, sqs_cancel_move;
action_write sqs_write_started_move, sqs_write_moves, sqs_write_cancelled_move;
action_classify sqs_classify_move;

#endif
