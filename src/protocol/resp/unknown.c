/* unknown.c: commands that saker does not have. Each gets an error that says what to use instead. It is also
 * logged, as some clients swallow the error: Laravel's Redis queue reports success and stores nothing. */
#include <ctype.h>

#include "protocol/resp/commands.h"

enum { LOGGED_NAME_MAX = 20 };

/* Commands that users of queues are likely to try. */
static const struct {
    const char *names, *advice;
} alternatives[] = {
    {"EVAL EVALSHA EVAL_RO EVALSHA_RO SCRIPT FCALL FCALL_RO FUNCTION",
     "saker runs no scripts: use MULTI, LMOVE or a pop with a count. Point Laravel's SQS driver at the HTTP "
     "port, set batch_count => 1 in Logstash, and use KEDA's metrics-api scaler"},
    {"LINSERT", "a list here takes messages only at its ends: use LPUSH or RPUSH, or a priority over HTTP"},
    {"LSET", "a stored message never changes: use LREM and a push"},
    {"WATCH UNWATCH", "MULTI and EXEC work without it, and LMOVE moves a message atomically"},
    {"EXPIRE PEXPIRE EXPIREAT PEXPIREAT", "give the queue the setting max_age or max_queue_age"},
    {"RENAME RENAMENX COPY SORT", "move messages with LMOVE, or read them with LRANGE"},
    {"ZADD ZPOPMIN ZPOPMAX BZPOPMIN BZPOPMAX ZRANGEBYSCORE",
     "for delays and priorities, put the message over HTTP, and pop it here"},
    {"PUBLISH SUBSCRIBE PSUBSCRIBE", "to give each consumer a copy, give its queue the setting subscribe_to"},
    {"DEBUG MONITOR SLOWLOG LATENCY MEMORY OBJECT", "read INFO, or /metrics on the HTTP port"},
    {"DUMP RESTORE SAVE BGSAVE SYNC PSYNC REPLICAOF", "use saker export, saker import or saker backup"},
    {"XADD XREAD XREADGROUP XGROUP XACK", "use RPUSH, then BLMOVE to a working list and LREM when done"},
};

static const char *advice_for(const struct call *call)
{
    for (size_t i = 1; i < call->count; i++) {
        const char *advice = celery_advice(call->words[i]);
        if (advice) return advice;
    }
    for (size_t i = 0; i < COUNT_OF(alternatives); i++)
        for (struct slice names = slice_of(alternatives[i].names); names.size;)
            if (slice_equal_nocase(slice_cut(&names, ' '), call->words[0])) return alternatives[i].advice;
    return "keep other data in Redis, as saker serves Redis lists only";
}

/* A word that is not shaped like a command's name is left out of the log: it may be a misplaced secret. */
static void log_once(const struct client *client, struct slice word, const char *advice)
{
    char name[LOGGED_NAME_MAX];
    if (word.size == 0 || word.size > sizeof name) return;
    for (size_t i = 0; i < word.size; i++) {
        name[i] = (char)toupper((unsigned char)word.data[i]);
        if (!isupper((unsigned char)name[i]) && name[i] != '_' && name[i] != '.') return;
    }
    struct slice upper = {name, word.size};
    client_log_once(client, upper, "unknown command %.*s (logged once): %s", SLICE_ARGS(upper), advice);
}

void reply_unknown_command(struct call *call)
{
    const char *advice = advice_for(call);
    if (client_is_logged_in(call->client)) log_once(call->client, call->words[0], advice);
    call_error(call, "ERR unknown command '%.*s': %s", CALL_QUOTE(call, 0), advice);
}
