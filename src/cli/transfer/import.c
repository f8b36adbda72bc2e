/* import.c: `saker import`: picks the source, and says what came of it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/text.h"
#include "cli/transfer/loader.h"

enum { KESTREL, REDIS, BEANSTALK, FANOUT, JSON };

static const struct command_option options[] = {
    [KESTREL] = {OPTION("kestrel", TAKES_PATH, "DIR",
                        "Read a stopped Kestrel's journals, and leave them as they are")},
    [REDIS] = {OPTION("redis", TAKES_TEXT, "URL", "Copy the lists of a Redis server, and leave them there")},
    [BEANSTALK] = {OPTION("beanstalk", TAKES_TEXT, "ADDR",
                          "Move the jobs of a running beanstalkd, deleting them there")},
    [FANOUT] = {FLAG("fanout", "Allow queues that pass copies on to others")},
    [JSON] = {JSON_FLAG("the counts")},
    {0},
};

/* Each is chosen by an option, whose value says where it is. With none, the input is JSON Lines. */
static const struct {
    int option;
    import_source *read;
} sources[] = {{KESTREL, kestrel_import}, {REDIS, redis_lists_import}, {BEANSTALK, beanstalkd_import}};

static int report(const struct loader *loader, const struct error *failure, bool json)
{
    struct human_text stored = human_messages(loader->stored);
    if (json)
        printf("{\"count\":%" PRId64 ",\"duplicates\":%" PRId64 "}\n", loader->stored, loader->duplicates);
    else if (!failure)
        printf("imported %s\n", stored.text);
    if (loader->duplicates)
        command_say("left out %s whose dedupe key the server already knew",
                    human_messages(loader->duplicates).text);
    if (loader->keys_dropped)
        command_say("stored %s without the dedupe key that an earlier one had",
                    human_messages(loader->keys_dropped).text);
    if (loader->has_undeliverable) command_say("some of the messages will expire before their delay ends");
    if (!failure)
        return loader->lossy
                   ? command_fail(EXIT_FAILURE, "imported all that could be read, but not the parts above")
                   : EXIT_SUCCESS;
    return command_fail(loader->refused ? loader->api->exit_status : EXIT_FAILURE,
                        "%s (imported %s before that, and %s)", failure->text, stored.text,
                        loader->api->in_doubt ? "perhaps some after" : "nothing after");
}

static int run_import(const struct invocation *args, struct api *api)
{
    import_source *read_source = jsonl_import;
    const char *where = args->operands[0];
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (!args->options[sources[i].option].given) continue;
        if (where) return command_fail(EXIT_USAGE, "give one thing to import");
        where = args->options[sources[i].option].text;
        read_source = sources[i].read;
    }
    if (!where && isatty(STDIN_FILENO)) return command_fail(EXIT_USAGE, "name a file, or pipe one in");
    struct loader *loader = loader_create(api, args->options[FANOUT].given);
    if (!loader) return command_fail(EXIT_FAILURE, "out of memory");
    struct error error;
    bool done = read_source(where, &loader->sink, &error);
    done = loader_flush(loader, &error) && done;
    progress_clear(&loader->sink.progress);
    int status = report(loader, done ? NULL : &error, args->options[JSON].given);
    loader_free(loader);
    return status;
}

const struct subcommand import_command = {
    .name = "import",
    .operands = "[FILE]",
    .most = 1,
    .summary = "Add queues and messages from an export, or from another server",
    .details = "It reads JSON Lines from FILE or standard input, and adds to what the server has. At a bad "
               "line it stops, with everything before that line imported and nothing after.\n",
    .examples = "saker import queues.jsonl\n"
                "saker export --url http://old:8080 | saker import\n"
                "saker import --kestrel /var/spool/kestrel\n"
                "saker import --redis 'redis://127.0.0.1:6379?match=jobs*'\n"
                "saker import --beanstalk 127.0.0.1:11300\n",
    .options = options,
    .run_on_server = run_import,
};
