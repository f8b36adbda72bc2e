/* connection_commands.c: the commands about the connection and the server, such as AUTH, HELLO and
 * PING. None of them reaches the store. */
#include <stdlib.h>

#include "protocol/resp/glob.h"
#include "protocol/resp/transaction.h"

enum { CLIENT_NAME_MAX = 256 };

static bool log_in(struct call *call, struct slice secret)
{
    return client_login(call->client, secret) ||
           call_error(call, "WRONGPASS invalid username-password pair or user is disabled.");
}

void run_auth(struct call *call)
{
    if (call->count > 3)
        call_syntax_error(call);
    else if (log_in(call, call->words[call->count - 1]))
        call_ok(call);
}

static bool set_name(struct call *call, struct slice name)
{
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] < '!' || name.data[i] > '~')
            return call_error(call,
                              "ERR Client names cannot contain spaces, newlines or special characters.");
    if (name.size > CLIENT_NAME_MAX)
        return call_error(call, "ERR a client's name is at most %d bytes", CLIENT_NAME_MAX);
    free(call->state->name);
    call->state->name = name.size ? slice_dup(name) : NULL;
    if (name.size && !call->state->name) client_out_of_memory(call->client);
    return true;
}

static void add_pair(struct buffer *out, const char *name, const char *value)
{
    resp_add_bulk(out, slice_of(name));
    resp_add_bulk(out, slice_of(value));
}

/* HELLO [version [AUTH user secret] [SETNAME name]] */
static bool apply_hello(struct call *call)
{
    int64_t version = call->state->resp3 ? 3 : 2;
    if (call->count > 1 && !resp_to_int(call->words[1], &version))
        return call_error(call, "ERR Protocol version is not an integer or out of range");
    if (version != 2 && version != 3) return call_error(call, "NOPROTO unsupported protocol version");
    const struct slice *secret = NULL, *name = NULL;
    for (size_t i = 2; i < call->count; i++) {
        if (i + 2 < call->count && call_word_is(call, i, "AUTH"))
            secret = &call->words[i += 2];
        else if (i + 1 < call->count && call_word_is(call, i, "SETNAME"))
            name = &call->words[++i];
        else /* The word is not quoted back, as it may be a misplaced secret. */
            return call_error(call, "ERR Syntax error in HELLO option");
    }
    if (secret && !log_in(call, *secret)) return false;
    if (!client_is_logged_in(call->client))
        return call_error(call, "NOAUTH send AUTH first, or HELLO with the option AUTH default TOKEN");
    if (name && !set_name(call, *name)) return false;
    call->state->resp3 = version == 3;
    return true;
}

void run_hello(struct call *call)
{
    if (!apply_hello(call)) return;
    struct buffer reply = {0};
    resp_add_map(&reply, 7, call->state->resp3);
    add_pair(&reply, "server", "saker");
    add_pair(&reply, "version", REDIS_VERSION);
    resp_add_bulk(&reply, SLICE("proto"));
    resp_add_int(&reply, call->state->resp3 ? 3 : 2);
    resp_add_bulk(&reply, SLICE("id"));
    resp_add_int(&reply, (int64_t)client_id(call->client));
    add_pair(&reply, "mode", "standalone");
    add_pair(&reply, "role", "master");
    resp_add_bulk(&reply, SLICE("modules"));
    resp_add_array(&reply, 0);
    call_reply_buffer(call, &reply);
}

/* Any database is accepted, and the data commands that follow are refused. A client that sends SELECT
 * unasked and ignores its reply would otherwise carry on in database 0, among other people's queues. */
void run_select(struct call *call)
{
    int64_t database = 0;
    if (!call_int(call, 1, &database)) return;
    call->state->other_database = database != 0;
    call_ok(call);
}

static void reply_unknown_subcommand(struct call *call, const char *known)
{
    call_error(call, "ERR unknown subcommand or wrong number of arguments for '%.*s'. saker has %s.",
               CALL_QUOTE(call, 1), known);
}

static void reply_unblock(struct client *client, struct request *request, const struct op *ops,
                          struct buffer *out)
{
    (void)client, (void)ops;
    resp_add_int(out, request->unblock.done);
}

/* CLIENT UNBLOCK id [TIMEOUT|ERROR] */
static void unblock(struct call *call)
{
    bool as_error = call->count == 4 && call_word_is(call, 3, "ERROR");
    int64_t id = 0;
    if (call->count == 4 && !as_error && !call_word_is(call, 3, "TIMEOUT")) {
        call_error(call, "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
    } else if (call->in_transaction) {
        call_error(call, "ERR send CLIENT UNBLOCK outside a transaction");
    } else if (call_int(call, 2, &id)) {
        struct request *request = client_newest(call->client);
        request->reply = reply_unblock;
        request->unblock.client_id = (uint64_t)id;
        request->unblock.as_error = as_error;
        request->unblock.done = false;
        request_act(call->client, request, ACTION_UNBLOCK);
    }
}

void run_client(struct call *call)
{
    struct buffer reply = {0};
    if (call->count == 3 && call_word_is(call, 1, "SETNAME")) {
        if (set_name(call, call->words[2])) call_ok(call);
    } else if (call->count == 4 && call_word_is(call, 1, "SETINFO")) {
        call_ok(call);
    } else if (call->count == 2 && call_word_is(call, 1, "GETNAME")) {
        if (call->state->name)
            resp_add_bulk(&reply, slice_of(call->state->name));
        else
            resp_add_null(&reply, call->state->resp3);
        call_reply_buffer(call, &reply);
    } else if (call->count == 2 && call_word_is(call, 1, "ID")) {
        resp_add_int(&reply, (int64_t)client_id(call->client));
        call_reply_buffer(call, &reply);
    } else if ((call->count == 3 || call->count == 4) && call_word_is(call, 1, "UNBLOCK")) {
        unblock(call);
    } else {
        reply_unknown_subcommand(call, "CLIENT ID, GETNAME, SETNAME, SETINFO and UNBLOCK");
    }
}

static void write_echo(const struct answer *answer, const struct op *ops, struct buffer *out)
{
    (void)ops;
    resp_add_bulk(out, answer->text);
}

void run_echo(struct call *call)
{
    call->answer->write = write_echo;
    call->answer->text = call->words[1];
}

void run_ping(struct call *call)
{
    if (call->count == 1)
        call_reply(call, SLICE("+PONG\r\n"));
    else if (call->count == 2)
        run_echo(call);
    else
        call_arity_error(call, "ping");
}

void run_quit(struct call *call)
{
    call_ok(call);
    client_close(call->client);
}

void run_reset(struct call *call)
{
    transaction_end(call->state);
    free(call->state->name);
    *call->state = (struct resp_state){0};
    client_logout(call->client);
    call_reply(call, SLICE("+RESET\r\n"));
}

void run_time(struct call *call)
{
    int64_t us = clock_read_ns(CLOCK_REALTIME) / 1000;
    struct buffer reply = {0};
    resp_add_array(&reply, 2);
    resp_add_bulk_number(&reply, us / 1000000);
    resp_add_bulk_number(&reply, us % 1000000);
    call_reply_buffer(call, &reply);
}

/* The few of Redis's settings that tools ask after, in the terms that come nearest to saker. */
void run_config(struct call *call)
{
    static const char *const settings[][2] = {{"appendonly", "yes"},
                                              {"save", ""},
                                              {"databases", "1"},
                                              {"maxmemory", "0"},
                                              {"maxmemory-policy", "noeviction"}};
    if (call->count < 3 || !call_word_is(call, 1, "GET")) {
        reply_unknown_subcommand(call, "CONFIG GET");
        return;
    }
    bool wanted[COUNT_OF(settings)] = {false};
    size_t count = 0;
    for (size_t s = 0; s < COUNT_OF(settings); s++) {
        for (size_t i = 2; i < call->count && !wanted[s]; i++)
            wanted[s] = glob_match(call->words[i], slice_of(settings[s][0]));
        count += wanted[s];
    }
    struct buffer reply = {0};
    resp_add_map(&reply, count, call->state->resp3);
    for (size_t s = 0; s < COUNT_OF(settings); s++)
        if (wanted[s]) add_pair(&reply, settings[s][0], settings[s][1]);
    call_reply_buffer(call, &reply);
}
