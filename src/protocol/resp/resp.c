/* resp.c: joins the parser and the commands to a connection.
 * A command that is refused or too large gets an error, and later ones still run. Broken framing closes the
 * connection. */
#include "protocol/resp/resp.h"

#include <stdlib.h>

#include "protocol/resp/transaction.h"

enum {
    USUAL_WORDS = 16,
    /* The lowest limit on a word, however small max_item_size is, as names and tokens need room. It is also
     * the limit before login. */
    WORD_BYTES_LEAST = 16 << 10,
};

static void reply(struct client *client, struct request *request, const struct op *ops, struct buffer *out)
{
    (void)client;
    answer_write(REQUEST_CONTEXT(request, struct answer), ops, out);
}

static inline bool begin_call(struct client *client, struct call *call)
{
    struct request *request = request_add(client, reply, 0);
    if (!request) return false;
    *call = (struct call){
        .client = client, .state = client->state, .answer = REQUEST_CONTEXT(request, struct answer)};
    call->answer->resp3 = call->state->resp3;
    return true;
}

static void dispatch(struct call *call, bool logged_in)
{
    const struct command *command = resp_command_find(call);
    if (!command) {
        transaction_mark_failed(call->state);
        return;
    }
    if (command->flags & COMMAND_BEFORE_LOGIN) {
        client_newest(call->client)->need = NEED_NOTHING;
    } else if (!logged_in) { /* The connection refuses it, so it must leave no trace in the state. */
        transaction_mark_failed(call->state);
        call_error(call, "NOAUTH Authentication required.");
        return;
    }
    if (call->state->transaction && !(command->flags & COMMAND_NEVER_QUEUED))
        transaction_queue(command, call);
    else
        resp_command_run(command, call);
}

COLD static size_t reject_framing(struct client *client, const char *problem, size_t size)
{
    struct call call;
    if (!begin_call(client, &call)) return 0;
    client_newest(client)->need = NEED_NOTHING;
    call_error(&call, "ERR Protocol error: %s", problem);
    client_log(client, "protocol error: %s", problem);
    client_close(client);
    return size;
}

static size_t parse(struct client *client, char *input, size_t size)
{
    struct resp_state *state = client->state;
    bool logged_in = client_is_logged_in(client);
    struct resp_limits limits = {USUAL_WORDS, WORD_BYTES_LEAST};
    if (logged_in) limits = (struct resp_limits){OP_COUNT_MAX, MAX(limits.word, client_largest_body(client))};

    struct slice words[USUAL_WORDS];
    struct resp_command command = {.words = words, .room = USUAL_WORDS};
    enum resp_outcome outcome;
    while ((outcome = resp_parse(&state->parser, input, size, limits, &command)) == RESP_WHOLE &&
           command.count > command.room) {
        command.room = command.count;
        command.words = client_alloc(client, command.room * sizeof *command.words);
        if (!command.words) return 0;
    }

    struct call call;
    switch (outcome) {
    case RESP_WHOLE:
        if (command.count == 0) break;
        if (!begin_call(client, &call)) return 0;
        call.words = command.words;
        call.count = command.count;
        dispatch(&call, logged_in);
        break;
    case RESP_OVERSIZED:
        if (!begin_call(client, &call)) return 0;
        transaction_mark_failed(state);
        call_error(&call, "ERR too large: a command has at most %zu arguments, of at most %zu bytes each",
                   limits.words, limits.word);
        break;
    case RESP_SKIPPED:
        if (command.size <= size) break;
        client_discard(client, (uint32_t)(command.size - size));
        return size;
    case RESP_PARTIAL: client_need_bytes(client, command.size); return 0;
    case RESP_MALFORMED: return reject_framing(client, command.problem, size);
    }
    return command.size;
}

static void refuse(struct client *client, struct request *request, enum refusal why, const char *cause,
                   struct buffer *out)
{
    (void)client;
    (void)request;
    if (why == REFUSAL_NO_TOKEN) /* Clients match these very words. */
        resp_add_error(out, "NOAUTH", SLICE("Authentication required."));
    else if (why == REFUSAL_FORBIDDEN)
        resp_add_error(out, "NOPERM", slice_of(cause));
    else
        resp_add_error(out, why == REFUSAL_OVERLOADED ? "TRYAGAIN" : "ERR", slice_of(cause));
}

static void close_state(struct client *client)
{
    struct resp_state *state = client->state;
    transaction_end(state);
    free(state->name);
}

const struct protocol resp_protocol = {
    .name = "resp",
    .state_size = sizeof(struct resp_state),
    .close = close_state,
    .parse = parse,
    .refuse = refuse,
};
