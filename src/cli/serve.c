/* serve.c: `saker serve`. */
#include <stdio.h>

#include "cli/help.h"
#include "cli/output.h"
#include "server/config.h"
#include "server/server.h"

extern const struct subcommand serve_command;

/* Removes each occurrence of the flag, and says whether there was one. */
static bool take_flag(int *argc, char **argv, const char *flag)
{
    int kept = 1, count = *argc;
    for (int i = 1; i < count; i++)
        if (strcmp(argv[i], flag) != 0) argv[kept++] = argv[i];
    *argc = kept;
    return kept < count;
}

static int serve_main(int argc, char **argv)
{
    if (take_flag(&argc, argv, "--help") || take_flag(&argc, argv, "-h"))
        return help_print_command(&serve_command);
    if (!take_flag(&argc, argv, "--check")) return (int)server_run(argc - 1, argv + 1);
    struct buffer text = {0};
    enum server_outcome outcome = server_check(argc - 1, argv + 1, &text);
    return outcome == SERVER_OK ? output_finish(&text) : (int)outcome;
}

/* Its name and its default last until the next call. */
static struct command_option describe_setting(const struct config_option *row)
{
    static char name[64], initial[64];
    snprintf(name, sizeof name, "%s", row->name);
    for (char *gap; (gap = strchr(name, '_'));) *gap = '-';
    if (row->type == OPTION_SWITCH) return (struct command_option){FLAG(name, row->help)};

    struct buffer text = {0};
    config_write_default(row, &text);
    snprintf(initial, sizeof initial, "%.*s", SLICE_ARGS(buffer_slice(&text)));
    buffer_free(&text);
    bool is_path = strcmp(row->hint, "FILE") == 0 || strcmp(row->hint, "DIR") == 0;
    enum option_takes takes = is_path ? TAKES_PATH : row->type == OPTION_CHOICE ? TAKES_CHOICE : TAKES_TEXT;
    return (struct command_option){OPTION(name, takes, row->hint, row->help),
                                   .initial = initial[0] ? initial : NULL};
}

static bool describe_option(size_t index, struct command_option *option)
{
    *option = (struct command_option){FLAG("check", "Only check the settings, and print them")};
    if (index-- == 0) return true;
    for (const struct config_option *row = config_options; row < config_options + config_option_count;
         row++) {
        if (row->secret || index-- > 0) continue;
        *option = describe_setting(row);
        return true;
    }
    return false;
}

const struct subcommand serve_command = {
    .name = "serve",
    .summary = "Run the server",
    .details = "SIGHUP reloads its settings; SIGTERM or Ctrl-C stops it cleanly.\n"
               "ADDR is HOST:PORT, a port on loopback (0 picks a free one), or off. "
               "Each setting is also a variable (SAKER_TOKEN_FILE) and a key under [server] in the settings "
               "file (token_file). "
               "SAKER_TOKEN gives one token with every right.\n",
    .examples = "saker serve --data /var/lib/saker --config /etc/saker/saker.conf\n"
                "saker serve --http 0.0.0.0:8080 --memcache off --resp off --token-file tokens\n",
    .main = serve_main,
    .describe_option = describe_option,
};
