/* settle.c: what a consumer does with a receipt: confirm, extend, release or fail. */
#include "protocol/http/native/native.h"
#include "queue/receipt.h"

HOT void native_reply_done(struct client *client, struct request *request, const struct op *op,
                           struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    if (!http_write_failure(out, context, op)) http_write_no_content(out, context);
}

static void reply_results(struct client *client, struct request *request, const struct op *ops,
                          struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, NULL);
    buffer_add(out, SLICE("\"results\":["));
    for (size_t i = 0; i < request->op_count; i++) {
        json_add_comma(out);
        if (ops[i].status == OP_OK) {
            buffer_add(out, SLICE("{\"ok\":true}"));
            continue;
        }
        struct http_error error = http_error_of(&ops[i]);
        buffer_add(out, SLICE("{\"ok\":false"));
        native_add_error(out, &error);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
    native_close(out, request, mark);
}

/* NULL once the call has been rejected. */
static struct op *settle_one(struct http_call *call, const struct native_args *args, struct slice receipt)
{
    struct op *op = http_add_op(call, args->kind, args->name);
    if (!op) return NULL;
    if (args->kind != OP_RELEASE) op->flags = OP_LAPSED_TOO;
    op->lease.ms =
        native_number(args, args->kind == OP_RELEASE ? PARAM_DELAY : PARAM_LEASE, OP_FROM_SETTINGS);
    op->lease.refunds_try = !native_number(args, PARAM_SPEND_TRY, true);
    if (receipt_parse(receipt, &op->lease.receipt)) return op;
    native_invalid(call, "'%.*s' is not a receipt", HTTP_QUOTE(receipt));
    return NULL;
}

static void settle_many(struct http_call *call, const struct native_args *args, const struct json_tree *body)
{
    const struct json_tree *receipts = tree_get(body, "receipts");
    if (!tree_is(receipts, TREE_ARRAY) || tree_count(receipts, TREE_ARRAY) > NATIVE_BATCH_MAX) {
        native_invalid(call, "receipts must be an array of at most %d strings", NATIVE_BATCH_MAX);
        return;
    }
    call->reply = reply_results;
    TREE_FOREACH (receipt, receipts)
        if (!settle_one(call, args, tree_string(receipt))) return;
}

void native_settle(struct http_call *call, const struct native_args *args)
{
    if (native_given(args, PARAM_RECEIPT) == native_has_body(call))
        native_invalid(call, "give either the parameter receipt, or a JSON body that lists receipts");
    else if (native_has_body(call))
        native_with_body(call, args, (const char *const[]){"receipts", NULL}, settle_many);
    else
        settle_one(call, args, native_text(args, PARAM_RECEIPT));
}

void native_fail(struct http_call *call, const struct native_args *args)
{
    bool retries = native_number(args, PARAM_RETRY, true);
    struct failure_report *failure = client_alloc(call->client, sizeof *failure);
    if (!failure) return;
    *failure =
        (struct failure_report){.reason = native_has_body(call) ? call->request->body : (struct slice){0},
                                .is_final = !retries,
                                .dead_letter_queue = native_text(args, PARAM_TO)};
    if (!native_given(args, PARAM_RECEIPT)) {
        native_invalid(call, "give the parameter receipt; the body is the reason for the failure");
    } else if (native_given(args, retries ? PARAM_TO : PARAM_DELAY)) {
        native_invalid(call, retries ? "to needs retry=false" : "delay cannot go with retry=false");
    } else if (native_check_not_empty(call, args, PARAM_TO)) {
        struct op *op = settle_one(call, args, native_text(args, PARAM_RECEIPT));
        if (op) op->lease.failure = failure;
    }
}
