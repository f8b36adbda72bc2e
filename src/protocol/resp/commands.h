/* commands.h: the commands that saker knows, each described once. */
#ifndef PROTOCOL_RESP_COMMANDS_H
#define PROTOCOL_RESP_COMMANDS_H

#include "protocol/resp/call.h"
#include "protocol/scan.h"

/* Clients choose their commands by the server's version. The list commands here are those of this one. */
#define REDIS_VERSION "7.0.0"

enum command_flag {
    COMMAND_DATA = 1 << 0,         /* Touches queues, so it works in database 0 alone. */
    COMMAND_BEFORE_LOGIN = 1 << 1, /* Needs no token. */
    COMMAND_NEVER_QUEUED = 1 << 2, /* Runs at once, even after MULTI. */
    COMMAND_NOT_IN_MULTI = 1 << 3,
};

typedef void command_fn(struct call *call);

struct command {
    struct keyword name;
    command_fn *run;
    int arity;      /* As Redis counts: the number of words, or minus the least number. */
    unsigned flags; /* enum command_flag */
};

/* The call's command, if it is known and has the right number of words. Otherwise replies with an error. */
const struct command *resp_command_find(struct call *call);
void resp_command_run(const struct command *command, struct call *call);

/* unknown.c */
COLD void reply_unknown_command(struct call *call);

/* lists.c */
command_fn run_lpush, run_rpush, run_lpop, run_rpop, run_blpop, run_brpop, run_lmpop, run_blmpop, run_lmove,
    run_blmove, run_rpoplpush, run_brpoplpush, run_llen, run_lrange, run_lindex, run_lrem, run_ltrim,
    run_lpushx, run_rpushx, run_lpos;
/* keys.c */
command_fn run_del, run_exists, run_type, run_keys, run_scan, run_dbsize, run_flushdb;
/* connection_commands.c */
command_fn run_hello, run_auth, run_select, run_client, run_ping, run_echo, run_quit, run_reset, run_config,
    run_time;
/* info.c */
command_fn run_info;
/* transaction.c */
command_fn run_multi, run_exec, run_discard;

#endif
