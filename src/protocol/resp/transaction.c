#include "protocol/resp/transaction.h"

#include <stdlib.h>

#include "base/wire.h"

#define TRANSACTION_BYTES_MAX (MESSAGE_SIZE_CEILING + MIB)

struct transaction {
    struct buffer queued; /* For each command, its address, its number of words and then the words. */
    size_t commands, words, most_words;
    bool failed;
    struct service *service;
    size_t counted;
};

void run_multi(struct call *call)
{
    if (call->state->transaction) {
        call_error(call, "ERR MULTI calls can not be nested");
        return;
    }
    call->state->transaction = calloc(1, sizeof(struct transaction));
    if (call->state->transaction)
        call->state->transaction->service = call->client->service;
    else
        client_out_of_memory(call->client);
    call_ok(call);
}

void transaction_mark_failed(struct resp_state *state)
{
    if (!state->transaction) return;
    state->transaction->failed = true;
    buffer_free(&state->transaction->queued);
    service_keep_input(state->transaction->service, &state->transaction->counted, 0);
}

void transaction_end(struct resp_state *state)
{
    transaction_mark_failed(state);
    free(state->transaction);
    state->transaction = NULL;
}

static bool try_make_room(const struct command *command, struct call *call)
{
    if (command->flags & COMMAND_NOT_IN_MULTI)
        return call_error(call, "ERR Command not allowed inside a transaction");
    struct transaction *transaction = call->state->transaction;
    size_t size = transaction->queued.size;
    for (size_t i = 0; i < call->count; i++) size += call->words[i].size;
    if (size <= TRANSACTION_BYTES_MAX && transaction->words + call->count <= OP_COUNT_MAX)
        return transaction->failed || service_keep_input(transaction->service, &transaction->counted, size) ||
               call_error(call, "ERR open transactions have used up buffer_memory; try again shortly");
    return call_error(call, "ERR a transaction holds at most %d MiB and %d arguments",
                      (int)(TRANSACTION_BYTES_MAX / MIB), OP_COUNT_MAX);
}

void transaction_queue(const struct command *command, struct call *call)
{
    struct transaction *transaction = call->state->transaction;
    if (!try_make_room(command, call)) {
        transaction_mark_failed(call->state);
        return;
    }
    call_reply(call, SLICE("+QUEUED\r\n"));
    if (transaction->failed) return;
    buffer_add(&transaction->queued, (struct slice){(const char *)&command, sizeof(const struct command *)});
    wire_add(&transaction->queued, call->count);
    for (size_t i = 0; i < call->count; i++) wire_add_slice(&transaction->queued, call->words[i]);
    if (transaction->queued.failed) client_out_of_memory(call->client);
    transaction->commands++;
    transaction->words += call->count;
    transaction->most_words = MAX(transaction->most_words, call->count);
}

static void write_transaction(const struct answer *answer, const struct op *ops, struct buffer *out)
{
    resp_add_array(out, answer->part_count);
    for (size_t i = 0; i < answer->part_count; i++) {
        answer_write(&answer->parts[i], ops, out);
        ops += answer->parts[i].op_count;
    }
}

static void run_queued(const struct transaction *transaction, struct call *exec)
{
    struct client *client = exec->client;
    struct answer *parts = client_alloc(client, transaction->commands * sizeof *parts);
    struct slice *words = client_alloc(client, transaction->most_words * sizeof *words);
    struct wire queued = {.rest = client_copy(client, buffer_slice(&transaction->queued))};
    if (!parts || !words || !queued.rest.data) return;

    for (size_t i = 0; i < transaction->commands; i++) {
        struct call call = *exec;
        parts[i] = (struct answer){.resp3 = exec->state->resp3};
        call.answer = &parts[i];
        call.words = words;
        const struct command *command;
        memcpy(&command, wire_get_bytes(&queued, sizeof(const struct command *)).data,
               sizeof(const struct command *));
        call.count = wire_get(&queued);
        call.in_transaction = true;
        for (size_t w = 0; w < call.count; w++) words[w] = wire_get_slice(&queued);
        resp_command_run(command, &call);
    }
    /* Adding operations may have moved the request. */
    struct request *request = client_newest(client);
    for (size_t i = 1; i < request->op_count; i++) request_ops(client, request)[i - 1].flags |= OP_CHAINED;
    /* Its own count of operations stays 0, so that one that fails is reported by its command alone. */
    *REQUEST_CONTEXT(request, struct answer) =
        (struct answer){.write = write_transaction, .parts = parts, .part_count = transaction->commands};
}

void run_exec(struct call *call)
{
    const struct transaction *transaction = call->state->transaction;
    if (!transaction)
        call_error(call, "ERR EXEC without MULTI");
    else if (transaction->failed)
        call_error(call, "EXECABORT Transaction discarded because of previous errors.");
    else
        run_queued(transaction, call);
    transaction_end(call->state);
}

void run_discard(struct call *call)
{
    if (call->state->transaction)
        call_ok(call);
    else
        call_error(call, "ERR DISCARD without MULTI");
    transaction_end(call->state);
}
