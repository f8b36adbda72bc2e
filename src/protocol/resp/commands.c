#include "protocol/resp/commands.h"

static command_fn run_command;

/* The busiest come first, as they are looked for in order. */
static const struct command commands[] = {
    {KEYWORD("rpush"), run_rpush, -3, COMMAND_DATA},
    {KEYWORD("lpop"), run_lpop, -2, COMMAND_DATA},
    {KEYWORD("lpush"), run_lpush, -3, COMMAND_DATA},
    {KEYWORD("rpop"), run_rpop, -2, COMMAND_DATA},
    {KEYWORD("blpop"), run_blpop, -3, COMMAND_DATA},
    {KEYWORD("brpop"), run_brpop, -3, COMMAND_DATA},
    {KEYWORD("lmove"), run_lmove, 5, COMMAND_DATA},
    {KEYWORD("blmove"), run_blmove, 6, COMMAND_DATA},
    {KEYWORD("lrem"), run_lrem, 4, COMMAND_DATA},
    {KEYWORD("rpoplpush"), run_rpoplpush, 3, COMMAND_DATA},
    {KEYWORD("brpoplpush"), run_brpoplpush, 4, COMMAND_DATA},
    {KEYWORD("lmpop"), run_lmpop, -4, COMMAND_DATA},
    {KEYWORD("blmpop"), run_blmpop, -5, COMMAND_DATA},
    {KEYWORD("llen"), run_llen, 2, COMMAND_DATA},
    {KEYWORD("lrange"), run_lrange, 4, COMMAND_DATA},
    {KEYWORD("lindex"), run_lindex, 3, COMMAND_DATA},
    {KEYWORD("multi"), run_multi, 1, COMMAND_NEVER_QUEUED},
    {KEYWORD("exec"), run_exec, 1, COMMAND_NEVER_QUEUED},
    {KEYWORD("discard"), run_discard, 1, COMMAND_NEVER_QUEUED},
    {KEYWORD("ltrim"), run_ltrim, 4, COMMAND_DATA},
    {KEYWORD("lpushx"), run_lpushx, -3, COMMAND_DATA},
    {KEYWORD("rpushx"), run_rpushx, -3, COMMAND_DATA},
    {KEYWORD("lpos"), run_lpos, -3, COMMAND_DATA},
    {KEYWORD("del"), run_del, -2, COMMAND_DATA},
    {KEYWORD("unlink"), run_del, -2, COMMAND_DATA},
    {KEYWORD("exists"), run_exists, -2, COMMAND_DATA},
    {KEYWORD("type"), run_type, 2, COMMAND_DATA},
    {KEYWORD("keys"), run_keys, 2, COMMAND_DATA},
    {KEYWORD("scan"), run_scan, -2, COMMAND_DATA},
    {KEYWORD("dbsize"), run_dbsize, 1, COMMAND_DATA},
    {KEYWORD("flushdb"), run_flushdb, -1, COMMAND_DATA},
    {KEYWORD("flushall"), run_flushdb, -1, COMMAND_DATA},
    {KEYWORD("ping"), run_ping, -1, 0},
    {KEYWORD("echo"), run_echo, 2, 0},
    {KEYWORD("hello"), run_hello, -1, COMMAND_BEFORE_LOGIN | COMMAND_NOT_IN_MULTI},
    {KEYWORD("auth"), run_auth, -2, COMMAND_BEFORE_LOGIN | COMMAND_NOT_IN_MULTI},
    {KEYWORD("select"), run_select, 2, 0},
    {KEYWORD("client"), run_client, -2, 0},
    {KEYWORD("info"), run_info, -1, 0},
    {KEYWORD("config"), run_config, -2, 0},
    {KEYWORD("command"), run_command, -1, 0},
    {KEYWORD("time"), run_time, 1, 0},
    {KEYWORD("quit"), run_quit, -1, COMMAND_BEFORE_LOGIN | COMMAND_NEVER_QUEUED},
    {KEYWORD("reset"), run_reset, 1, COMMAND_BEFORE_LOGIN | COMMAND_NEVER_QUEUED},
};

const struct command *resp_command_find(struct call *call)
{
    struct slice word = call->words[0];
    uint64_t head = scan_head(word);
    for (const struct command *command = commands; command < commands + COUNT_OF(commands); command++) {
        if (!keyword_is(&command->name, word, head)) continue;
        int count = (int)call->count;
        if (command->arity > 0 ? count == command->arity : count >= -command->arity) return command;
        call_arity_error(call, command->name.text);
        return NULL;
    }
    reply_unknown_command(call);
    return NULL;
}

void resp_command_run(const struct command *command, struct call *call)
{
    if (call->state->other_database && command->flags & COMMAND_DATA)
        call_error(call, "ERR saker has only database 0: use SELECT 0, or take the number out of the URL");
    else
        command->run(call);
}

static void run_command(struct call *call)
{
    struct buffer reply = {0};
    if (call->count == 2 && call_word_is(call, 1, "COUNT")) {
        resp_add_int(&reply, COUNT_OF(commands));
    } else if (call->count == 2 && call_word_is(call, 1, "LIST")) {
        resp_add_array(&reply, COUNT_OF(commands));
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            resp_add_bulk(&reply, slice_of(commands[i].name.text));
    } else {
        /* Given this for COMMAND DOCS, redis-cli falls back on the help that it has built in. */
        resp_add_error(&reply, "ERR", SLICE("saker answers only COMMAND COUNT and COMMAND LIST"));
    }
    call_reply_buffer(call, &reply);
}
