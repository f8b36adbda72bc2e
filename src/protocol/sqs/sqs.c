/* sqs.c: the table of actions, and the steps that take a request from its parameters to its response. */
#include "protocol/sqs/sqs.h"

#include "protocol/http/apis.h"
#include "protocol/http/url.h"
#include "protocol/sqs/digest.h"
#include "protocol/sqs/sigv4.h"

/* The busiest come first. */
static const struct sqs_action actions[] = {
    {"SendMessage", sqs_send, sqs_write_sent, .classify = sqs_classify_send},
    {"ReceiveMessage", sqs_receive, sqs_write_received, sqs_classify_receive, .waits = true},
    {"DeleteMessage", sqs_delete, .classify = sqs_classify_delete},
    {"SendMessageBatch", sqs_send, sqs_write_sent, sqs_classify_send, .entry = "SendMessageBatchResultEntry"},
    {"DeleteMessageBatch", sqs_delete, .classify = sqs_classify_delete,
     .entry = "DeleteMessageBatchResultEntry"},
    {"ChangeMessageVisibility", sqs_change_visibility, .classify = sqs_classify_visibility},
    {"ChangeMessageVisibilityBatch", sqs_change_visibility, .classify = sqs_classify_visibility,
     .entry = "ChangeMessageVisibilityBatchResultEntry"},
    {"GetQueueUrl", sqs_get_url, sqs_write_url, .no_queue = true},
    {"GetQueueAttributes", sqs_get_attributes, .write = sqs_write_attributes},
    {"SetQueueAttributes", sqs_set_attributes, .classify = sqs_classify_attributes},
    {"CreateQueue", sqs_create, sqs_write_url, sqs_classify_create, .classifies_ok = true, .no_queue = true},
    {"DeleteQueue", sqs_on_queue, .kind = OP_DELETE},
    {"PurgeQueue", sqs_on_queue, .kind = OP_FLUSH, .flags = OP_LEASED_TOO},
    {"ListQueues", sqs_list, sqs_write_list, .no_queue = true},
    {"ListDeadLetterSourceQueues", sqs_list_sources, .write = sqs_write_sources},
    {"TagQueue", .run = sqs_tag},
    {"UntagQueue", .run = sqs_untag},
    {"ListQueueTags", sqs_on_queue, sqs_write_tags, .kind = OP_CONFIGURE},
    {"StartMessageMoveTask", sqs_start_move, sqs_write_started_move, sqs_classify_move, .no_queue = true},
    {"ListMessageMoveTasks", sqs_list_moves, sqs_write_moves, sqs_classify_move, .no_queue = true},
    {"CancelMessageMoveTask", sqs_cancel_move, sqs_write_cancelled_move, sqs_classify_move, .no_queue = true},
    {"AddPermission", sqs_refuse_permissions, .no_queue = true},
    {"RemovePermission", sqs_refuse_permissions, .no_queue = true},
};

/* A batch's entry. It has an operation, or its share of one, unless `fault` has a code. */
struct sqs_entry {
    struct slice id;
    struct http_error fault;
};

struct sqs_entries {
    size_t count;
    struct sqs_entry list[];
};

struct op *sqs_add_op(struct sqs *sqs, enum op_kind kind)
{
    struct op *op = request_add_ops(sqs->client, 1);
    if (op) *op = (struct op){.kind = (uint8_t)kind, .flags = OP_MUST_EXIST, .queue = sqs->queue};
    return op;
}

static bool has_failed(struct sqs *sqs, const struct op *op, struct http_error *error)
{
    if (op->status == OP_OK && !sqs->action->classifies_ok) return false;
    struct http_error cause = op->status == OP_OK ? (struct http_error){0} : http_error_of(op);
    if (sqs->action->classify ? !sqs->action->classify(sqs, op, &cause) : op->status == OP_EMPTY)
        return false;
    *error = cause;
    return true;
}

static void write_entries(struct sqs *sqs, const struct op *ops, struct writer *to)
{
    struct sqs_entries *entries = sqs->data;
    struct sqs_entry *end = entries->list + entries->count;
    write_list_start(to, "Successful");
    size_t index = 0;
    for (struct sqs_entry *entry = entries->list; entry < end; entry++) {
        if (entry->fault.code) continue;
        struct op op = ops[sqs->is_one_put ? 0 : index];
        if (sqs->is_one_put) op.put.drafts += index;
        index++;
        if (has_failed(sqs, &op, &entry->fault)) continue;
        write_item_start(to, sqs->action->entry);
        write_word(to, "Id", entry->id);
        if (sqs->action->write) sqs->action->write(sqs, &op, to);
        write_item_end(to, sqs->action->entry);
    }
    write_list_end(to);
    write_list_start(to, "Failed");
    for (const struct sqs_entry *entry = entries->list; entry < end; entry++) {
        if (!entry->fault.code) continue;
        write_item_start(to, "BatchResultErrorEntry");
        write_word(to, "Id", entry->id);
        sqs_write_entry_error(to, &entry->fault);
        write_item_end(to, "BatchResultErrorEntry");
    }
    write_list_end(to);
}

static void add_action_tag(struct buffer *out, struct slice opening, const struct sqs *sqs,
                           struct slice closing)
{
    buffer_add(out, opening);
    buffer_add(out, slice_of(sqs->action->name));
    buffer_add(out, closing);
}

static void write_xml_result(struct sqs *sqs, action_write *write, const struct op *ops, struct writer *to)
{
    struct buffer *out = to->out;
    add_action_tag(out, SLICE("<"), sqs, SLICE("Result>"));
    size_t start = out->size;
    write(sqs, ops, to);
    if (out->size > start || out->failed) {
        add_action_tag(out, SLICE("</"), sqs, SLICE("Result>"));
    } else {
        out->size--;
        buffer_add(out, SLICE("/>"));
    }
}

static void write_metadata(struct writer *to, struct slice request_id)
{
    write_object_start(to, "ResponseMetadata");
    write_word(to, "RequestId", request_id);
    write_item_end(to, "ResponseMetadata");
}

static void write_success(struct sqs *sqs, const struct http_context *context, const struct op *ops,
                          struct buffer *out)
{
    char id[UUID_TEXT_SIZE];
    struct writer to = sqs_writer(out, context);
    action_write *write = sqs->action->entry ? write_entries : sqs->action->write;
    size_t mark = sqs_open_response(out, context, 200, NULL, id);
    if (to.xml) {
        add_action_tag(out, SLICE("<"), sqs, SLICE("Response xmlns=\"" SQS_NAMESPACE "\">"));
        if (write) write_xml_result(sqs, write, ops, &to);
        write_metadata(&to, (struct slice){id, sizeof id});
        add_action_tag(out, SLICE("</"), sqs, SLICE("Response>"));
    } else if (to.query_json) {
        add_action_tag(out, SLICE("{\""), sqs, SLICE("Response\":{"));
        if (write) {
            add_action_tag(out, SLICE("\""), sqs, SLICE("Result\":{"));
            write(sqs, ops, &to);
            buffer_add_char(out, '}');
        }
        write_metadata(&to, (struct slice){id, sizeof id});
        buffer_add(out, SLICE("}}"));
    } else {
        buffer_add_char(out, '{');
        if (write) write(sqs, ops, &to);
        buffer_add_char(out, '}');
    }
    http_close_body(out, context, mark);
    /* A reply with a part missing must not leave. */
    out->failed |= sqs->client->out_of_memory;
}

/* A batch fails as a whole when it is one put, when its queue is missing, or when nothing was done and trying
 * again may help. */
static bool call_has_failed(struct sqs *sqs, const struct op *ops, size_t count, struct http_error *error)
{
    size_t passing = 0;
    for (size_t i = 0; i < count; i++) {
        if (!has_failed(sqs, &ops[i], error)) continue;
        if (!sqs->action->entry || sqs->is_one_put || (i == 0 && ops[i].status == OP_NO_QUEUE)) return true;
        passing += error->status > 501;
    }
    return count && passing == count;
}

static void respond(struct sqs *sqs, struct request *request, const struct op *ops, struct buffer *out)
{
    const struct http_context *context = http_context_of(request);
    struct http_error error;
    struct op next;
    if (call_has_failed(sqs, ops, request->op_count, &error)) {
        context->write_error(out, context, &error);
    } else if (sqs->then && sqs->then(sqs, ops, &next)) {
        struct op *op = request_continue(sqs->client, request, 1);
        if (op) *op = next;
        sqs->then = NULL;
    } else {
        write_success(sqs, context, ops, out);
    }
}

static void reply(struct client *client, struct request *request, const struct op *ops, struct buffer *out)
{
    (void)client;
    respond(http_context_of(request)->data, request, ops, out);
}

static bool read_entry_id(struct sqs *sqs, const struct json_tree *params, struct sqs_entries *entries)
{
    struct slice id = param_text(params, "Id");
    if (!sqs_is_word(id))
        return sqs_fail(sqs, "InvalidBatchEntryId",
                        "A batch entry id can only contain alphanumeric characters, hyphens and underscores. "
                        "It can be at most 80 letters long.");
    for (size_t i = 0; i < entries->count; i++)
        if (slice_equal(entries->list[i].id, id))
            return sqs_fail(sqs, "BatchEntryIdsNotDistinct", "the Id %.*s is repeated", SLICE_ARGS(id));
    entries->list[entries->count++] = (struct sqs_entry){.id = id};
    return true;
}

static bool run_entries(struct sqs *sqs)
{
    const struct json_tree *given;
    if (!sqs_collection(sqs, sqs->params, "Entries", TREE_ARRAY, &given)) return false;
    if (!given || given->count == 0)
        return sqs_fail(sqs, "EmptyBatchRequest", "a batch needs at least one entry");
    if (given->count > SQS_BATCH_MAX)
        return sqs_fail(sqs, "TooManyEntriesInBatchRequest",
                        "Maximum number of entries per request are %d. You have sent %u.", SQS_BATCH_MAX,
                        given->count);
    struct sqs_entries *entries = sqs->data =
        client_alloc(sqs->client, sizeof *entries + given->count * sizeof *entries->list);
    if (!entries) return false;
    entries->count = 0;
    TREE_FOREACH (params, given) {
        if (!read_entry_id(sqs, params, entries)) return false;
        if (sqs->action->run(sqs, params)) continue;
        if (sqs->spoils_batch) return false;
        entries->list[entries->count - 1].fault = *sqs->fault;
    }
    return sqs->bytes <= sqs_size_limit(sqs) ||
           sqs_fail(sqs, "BatchRequestTooLong",
                    "Batch requests cannot be longer than %zu bytes. You have sent %zu bytes.",
                    sqs_size_limit(sqs), sqs->bytes);
}

static bool find_action(struct sqs *sqs, struct slice name)
{
    for (sqs->action = actions; sqs->action < actions + COUNT_OF(actions); sqs->action++)
        if (slice_equal(name, slice_of(sqs->action->name))) return true;
    return sqs_fail(sqs, "InvalidAction", "The action %.*s is not valid for this endpoint.",
                    HTTP_QUOTE(name));
}

/* Some Query clients post to the queue's URL and leave the parameter out. */
static bool find_queue(struct sqs *sqs, struct slice path)
{
    struct slice url = path;
    if ((param_find(sqs->params, "QueueUrl") || !sqs_last_part(path, '/').size) &&
        !sqs_require(sqs, sqs->params, "QueueUrl", &url))
        return false;
    sqs->queue = sqs_last_part(url, '/');
    sqs->fifo = queue_name_is_fifo(sqs->queue);
    return true;
}

static bool run(struct sqs *sqs, const struct http_request *request)
{
    struct slice target = request->fields[FIELD_X_AMZ_TARGET], prefix = SLICE("AmazonSQS.");
    struct arena *arena = &sqs->client->scratch;
    const char *fault = target.data ? params_read_json(arena, request->body, sqs->params)
                                    : params_read_query(arena, request->query, request->body, sqs->params);
    if (fault == params_out_of_memory) client_out_of_memory(sqs->client);
    if (fault)
        return sqs_fail(sqs, target.data ? "SerializationException" : "MalformedQueryString", "%s", fault);

    if (slice_starts_with(target, prefix)) target = slice_skip(target, prefix.size);
    if (!find_action(sqs, target.data ? target : param_text(sqs->params, "Action"))) return false;
    if (!sqs->action->no_queue && !find_queue(sqs, request->path)) return false;
    return sqs->action->entry ? run_entries(sqs) : sqs->action->run(sqs, sqs->params);
}

/* What a long poll's reply needs. The request's headers and parameters are many times larger, so this is
 * copied out, and the connection frees the rest for the length of the wait. */
struct long_poll {
    uint32_t data_size;
    uint16_t queue_size;
    uint8_t region_size, action;
    char bytes[]; /* The action's data, the queue's name, and the region. */
};

static void reply_long_poll(struct client *client, struct request *request, const struct op *ops,
                            struct buffer *out)
{
    struct long_poll *poll = http_context_of(request)->data;
    struct slice queue = {poll->bytes + poll->data_size, poll->queue_size};
    struct sqs sqs = {.client = client,
                      .action = &actions[poll->action],
                      .queue = queue,
                      .region = {queue.data + queue.size, poll->region_size},
                      .fifo = queue_name_is_fifo(queue),
                      .data = poll->bytes};
    respond(&sqs, request, ops, out);
}

static void detach_long_poll(const struct sqs *sqs, struct http_call *call)
{
    /* A region that is too long is ignored anyway, and still is when cut to one byte too long. */
    struct slice queue = sqs->queue, region = slice_prefix(sqs->region, SQS_NAME_MAX + 1);
    struct long_poll *poll =
        client_alloc_detached(sqs->client, sizeof *poll + sqs->data_size + queue.size + region.size);
    if (!poll) return;
    *poll = (struct long_poll){sqs->data_size, (uint16_t)queue.size, (uint8_t)region.size,
                               (uint8_t)(sqs->action - actions)};
    char *queue_at = mempcpy(poll->bytes, sqs->data, sqs->data_size);
    put_slice(put_slice(queue_at, queue), region);
    request_ops(sqs->client, client_newest(sqs->client))->queue.data = queue_at;
    call->context.data = poll;
    call->reply = reply_long_poll;
}

static void handle(struct http_call *call)
{
    if (!http_check_method(call) || !sigv4_login(call)) return;
    struct {
        struct sqs sqs;
        struct json_tree params;
        struct http_error fault;
    } *parts = client_alloc(call->client, sizeof *parts);
    if (!parts) return;
    struct sqs *sqs = &parts->sqs;
    parts->fault = (struct http_error){0};
    *sqs = (struct sqs){.client = call->client,
                        .params = &parts->params,
                        .fault = &parts->fault,
                        .host = call->request->fields[FIELD_HOST],
                        .trace = call->request->fields[FIELD_X_AMZN_TRACE_ID],
                        .region = sigv4_region(call->request->fields[FIELD_AUTHORIZATION])};
    if (!run(sqs, call->request)) {
        http_reject(call, sqs->fault->status, sqs->fault->code, "%.*s", SLICE_ARGS(sqs->fault->message));
        return;
    }
    call->context.data = sqs;
    call->reply = reply;
    if (sqs->then)
        client_barrier(call->client);
    else if (sqs->action->waits && sqs->queue.size <= QUEUE_NAME_MAX)
        detach_long_poll(sqs, call);
}

static bool matches_json(const struct http_request *request)
{
    return request->fields[FIELD_X_AMZ_TARGET].data;
}

/* With a `name`, the body is an httpsqs or nettyqueue message, whatever it looks like. */
static bool matches_query(const struct http_request *request)
{
    return url_has_param(request->query, SLICE("Action")) ||
           (!url_has_param(request->query, SLICE("name")) && url_has_param(request->body, SLICE("Action")));
}

/* JSON must be the client's first choice, as it is for axios. SDKs that read XML never name it. */
static bool matches_query_for_json(const struct http_request *request)
{
    struct slice accepted = http_header_find(request, SLICE("accept")), first = slice_cut(&accepted, ',');
    return slice_equal_nocase(slice_trim(slice_cut(&first, ';')), SLICE("application/json")) &&
           matches_query(request);
}

const struct http_api sqs_query_json_api = {matches_query_for_json, handle, sqs_write_query_json_error,
                                            .is_public = false};
const struct http_api sqs_json_api = {matches_json, handle, sqs_write_json_error, .is_public = false};
const struct http_api sqs_query_api = {matches_query, handle, sqs_write_xml_error, .is_public = false};
