/* errors.c: SQS's names for errors. JSON clients read the type, and Query clients the code. */
#include "protocol/sqs/digest.h"
#include "protocol/sqs/sqs.h"

#define LONG(code) "AWS.SimpleQueueService." code

static const struct kind {
    const char *type;
    const char *code; /* Or NULL, if it is the type. */
    int status;
} kinds[] = {
    {SQS_BAD_VALUE, "InvalidParameterValue", 400}, /* Also for whatever has no row. */
    {"AccessDeniedException", "AccessDenied", 403},
    {"BatchEntryIdsNotDistinct", LONG("BatchEntryIdsNotDistinct"), 400},
    {"BatchRequestTooLong", LONG("BatchRequestTooLong"), 400},
    {"EmptyBatchRequest", LONG("EmptyBatchRequest"), 400},
    {"IncompleteSignature", NULL, 400},
    {"InvalidAction", NULL, 400},
    {"InvalidAttributeName", NULL, 400},
    {"InvalidAttributeValue", NULL, 400},
    {"InvalidBatchEntryId", LONG("InvalidBatchEntryId"), 400},
    {"InvalidClientTokenId", NULL, 403},
    {"InvalidMessageContents", NULL, 400},
    {"MalformedQueryString", NULL, 400},
    {"MessageNotInflight", LONG("MessageNotInflight"), 400},
    {"MissingAuthenticationToken", NULL, 403},
    {"MissingRequiredParameterException", "MissingParameter", 400},
    {"OverLimit", NULL, 403},
    {"QueueDoesNotExist", LONG("NonExistentQueue"), 400},
    {"QueueNameExists", "QueueAlreadyExists", 400},
    {"ReceiptHandleIsInvalid", NULL, 404},
    {"RequestExpired", NULL, 400},
    {"RequestThrottled", NULL, 403},
    {"ResourceNotFoundException", NULL, 404},
    {"SerializationException", NULL, 400},
    {"ServiceUnavailable", NULL, 503},
    {"SignatureDoesNotMatch", NULL, 403},
    {"TooManyEntriesInBatchRequest", LONG("TooManyEntriesInBatchRequest"), 400},
    {"UnsupportedOperation", LONG("UnsupportedOperation"), 400},
};

/* From the native API's codes. */
static const struct {
    const char *native, *type;
} translations[] = {
    {"no_such_queue", "QueueDoesNotExist"},
    {"bad_queue_name", "QueueDoesNotExist"},
    {"conflict", "QueueNameExists"},
    {"queue_full", "OverLimit"},
    {"limit_reached", "RequestThrottled"},
    {"unsupported", "UnsupportedOperation"},
    {"unauthorized", "MissingAuthenticationToken"},
    {"forbidden", "AccessDeniedException"},
};

static struct kind kind_of(const struct http_error *error)
{
    /* Clients retry a 503, and Celery's poll takes it for an empty queue. */
    const char *type = error->status > 501 ? "ServiceUnavailable" : error->code;
    for (size_t i = 0; i < COUNT_OF(translations); i++)
        if (strcmp(type, translations[i].native) == 0) type = translations[i].type;
    struct kind kind = kinds[0];
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(type, kinds[i].type) == 0) kind = kinds[i];
    if (!kind.code) kind.code = kind.type;
    return kind;
}

static struct slice message_of(const struct http_error *error, bool is_query)
{
    /* Some clients tell a missing queue by these words. */
    if (strcmp(error->code, "no_such_queue") != 0) return error->message;
    return is_query ? SLICE("The specified queue does not exist for this wsdl version.")
                    : SLICE("The specified queue does not exist.");
}

struct writer sqs_writer(struct buffer *out, const struct http_context *context)
{
    return (struct writer){out, .xml = context->write_error == sqs_write_xml_error,
                           .query_json = context->write_error == sqs_write_query_json_error};
}

size_t sqs_open_response(struct buffer *out, const struct http_context *context, int status,
                         const char *error_code, char *request_id)
{
    struct writer to = sqs_writer(out, context);
    http_begin(out, context, status,
               to.xml          ? SLICE("text/xml")
               : to.query_json ? SLICE("application/json")
                               : SLICE("application/x-amz-json-1.0"));
    format_uuid((uint64_t)clock_monotonic_ns(), (uintptr_t)context, request_id);
    buffer_add(out, SLICE("x-amzn-RequestId: "));
    buffer_add(out, (struct slice){request_id, UUID_TEXT_SIZE});
    buffer_add(out, SLICE("\r\n"));
    if (error_code)
        buffer_printf(out, "x-amzn-query-error: %s;%s\r\n", error_code, status < 500 ? "Sender" : "Receiver");
    return http_open_body(out);
}

void sqs_write_json_error(struct buffer *out, const struct http_context *context,
                          const struct http_error *error)
{
    char id[UUID_TEXT_SIZE];
    struct kind kind = kind_of(error);
    size_t mark = sqs_open_response(out, context, kind.status, kind.code, id);
    buffer_printf(out, "{\"__type\":\"com.amazonaws.sqs#%s\"", kind.type);
    write_text(&(struct writer){out, .xml = false}, "message", message_of(error, false));
    buffer_add_char(out, '}');
    http_close_body(out, context, mark);
}

static void write_query_error(struct buffer *out, const struct http_context *context,
                              const struct http_error *error, const char *opening, const char *closing)
{
    char id[UUID_TEXT_SIZE];
    struct kind kind = kind_of(error);
    struct writer to = sqs_writer(out, context);
    size_t mark = sqs_open_response(out, context, kind.status, NULL, id);
    buffer_add(out, slice_of(opening));
    write_object_start(&to, "Error");
    write_word(&to, "Type", kind.status < 500 ? SLICE("Sender") : SLICE("Receiver"));
    write_word(&to, "Code", slice_of(kind.code));
    write_text(&to, "Message", message_of(error, true));
    write_item_end(&to, "Error");
    write_word(&to, "RequestId", (struct slice){id, sizeof id});
    buffer_add(out, slice_of(closing));
    http_close_body(out, context, mark);
}

void sqs_write_xml_error(struct buffer *out, const struct http_context *context,
                         const struct http_error *error)
{
    write_query_error(out, context, error, "<ErrorResponse xmlns=\"" SQS_NAMESPACE "\">", "</ErrorResponse>");
}

void sqs_write_query_json_error(struct buffer *out, const struct http_context *context,
                                const struct http_error *error)
{
    write_query_error(out, context, error, "{", "}");
}

void sqs_write_entry_error(struct writer *to, const struct http_error *error)
{
    struct kind kind = kind_of(error);
    write_true_or_false(to, "SenderFault", kind.status < 500);
    write_valid_text(to, "Code", slice_of(kind.code));
    write_text(to, "Message", error->message);
}
