/* memcache.c: cuts the input into command lines and hands each to its command. */
#include "protocol/memcache/memcache.h"

#include "protocol/memcache/command.h"

enum { LONGEST_LINE = 8192 };

struct command {
    struct keyword name;
    command_fn *parse;
    bool needs_queue;
};

/* The busiest come first. */
static const struct command commands[] = {
    {KEYWORD("get"), .parse = memcache_get, .needs_queue = true},
    {KEYWORD("set"), .parse = memcache_set},
    {KEYWORD("gets"), .parse = memcache_gets, .needs_queue = true},
    {KEYWORD("confirm"), .parse = memcache_confirm, .needs_queue = true},
    {KEYWORD("monitor"), .parse = memcache_monitor},
    {KEYWORD("delete"), .parse = memcache_delete, .needs_queue = true},
    {KEYWORD("flush"), .parse = memcache_flush, .needs_queue = true},
    {KEYWORD("flush_all"), .parse = memcache_flush_all},
    {KEYWORD("flush_expired"), .parse = memcache_flush_expired},
    {KEYWORD("flush_all_expired"), .parse = memcache_flush_all_expired},
    {KEYWORD("stats"), .parse = memcache_stats},
    {KEYWORD("dump_stats"), .parse = memcache_dump_stats},
    {KEYWORD("dump_config"), .parse = memcache_dump_config},
    {KEYWORD("status"), .parse = memcache_status},
    {KEYWORD("version"), .parse = memcache_version},
    {KEYWORD("reload"), .parse = memcache_reload},
    {KEYWORD("quit"), .parse = memcache_quit},
    {KEYWORD("shutdown"), .parse = memcache_shutdown},
    {KEYWORD("add"), .parse = memcache_other_storage},
    {KEYWORD("replace"), .parse = memcache_other_storage},
    {KEYWORD("append"), .parse = memcache_other_storage},
    {KEYWORD("prepend"), .parse = memcache_other_storage},
    {KEYWORD("cas"), .parse = memcache_other_storage},
};

static const struct command *find_command(struct slice word)
{
    uint64_t head = scan_head(word);
    for (const struct command *command = commands; command < commands + COUNT_OF(commands); command++)
        if (keyword_is(&command->name, word, head)) return command;
    return NULL;
}

int64_t memcache_any_int32(struct slice word)
{
    int64_t value;
    return slice_to_int(word, &value) && value >= INT32_MIN && value <= INT32_MAX ? value : NOT_A_NUMBER;
}

static size_t parse(struct client *client, char *input, size_t size)
{
    const char *limit = input + MIN(size, LONGEST_LINE), *end = scan_for(input, limit, '\n');
    if (end == limit) {
        if (*input == BINARY_REQUEST_MAGIC)
            return memcache_refuse_binary(client, (struct slice){input, size});
        if (size < LONGEST_LINE) return 0;
        memcache_add_fatal_error(client, "the command line is longer than 8 KiB");
        return LONGEST_LINE;
    }
    struct command_line line = {.at = input, .size = (size_t)(end - input) + 1};
    line.after = (struct slice){end + 1, size - line.size};
    if (end > input && end[-1] == '\r') end--;
    while (end > input && end[-1] == ' ') end--;
    line.end = end;

    const struct command *command = find_command(next_word(&line));
    if (!command && *input == BINARY_REQUEST_MAGIC)
        return memcache_refuse_binary(client, (struct slice){input, size});
    if (!command)
        memcache_add_fatal_error(client, "unknown command"); /* Not quoted: it may be a misplaced secret. */
    else if (command->needs_queue && !has_words(&line))
        memcache_add_error(client, "the command needs a queue's name");
    else
        return command->parse(client, &line);
    return line.size;
}

static void refuse(struct client *client, struct request *request, enum refusal why, const char *cause,
                   struct buffer *out)
{
    (void)request, (void)cause; /* The connection has logged it. */
    if (why == REFUSAL_NO_TOKEN) {
        buffer_add(out, SLICE("CLIENT_ERROR unauthenticated\r\n")); /* As memcached words it. */
        return;
    }
    bool is_client_error = why == REFUSAL_TOO_LARGE || why == REFUSAL_TOO_SLOW;
    buffer_add(out, is_client_error ? SLICE("CLIENT_ERROR\r\n") : SLICE("SERVER_ERROR\r\n"));
    client_close(client);
}

const struct protocol memcache_protocol = {.name = "memcache", .parse = parse, .refuse = refuse};
