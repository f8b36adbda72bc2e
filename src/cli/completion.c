/* completion.c: `saker __complete WORD...`, behind the scripts in packaging/completion. The last word is the
 * one being typed. It prints a line for each candidate, with a tab before any description, and exits with
 * EXIT_NOTHING where the shell should offer files. It never complains. */
#include <stdlib.h>

#include "cli/client/listing.h"
#include "cli/output.h"
#include "queue/settings.h"

enum { SERVER_TIMEOUT_MS = 1000 };

struct completion {
    struct slice typed;
    struct option_value server[SERVER_OPTION_COUNT];
    struct buffer out;
};

static void offer(struct completion *completion, const char *before, struct slice word, const char *after,
                  const char *description)
{
    struct buffer *out = &completion->out;
    size_t start = out->size;
    buffer_printf(out, "%s%.*s%s", before, SLICE_ARGS(word), after);
    if (slice_starts_with(slice_skip(buffer_slice(out), start), completion->typed))
        buffer_printf(out, "%s%s\n", description ? "\t" : "", description ? description : "");
    else
        out->size = start;
}

static void offer_commands(struct completion *completion)
{
    for (const struct subcommand *const *command = commands; *command; command++)
        if ((*command)->summary) offer(completion, "", slice_of((*command)->name), "", (*command)->summary);
}

static void offer_choices(struct completion *completion, struct slice choices)
{
    while (choices.size) offer(completion, "", slice_cut(&choices, '|'), "", NULL);
}

static void offer_queues(struct completion *completion)
{
    struct api api;
    struct listing listing = {0};
    bool open = api_open(&api, completion->server);
    api.timeout_ms = SERVER_TIMEOUT_MS;
    if (open && listing_fetch(&listing, &api, completion->typed.data))
        for (size_t i = 0; i < listing.count; i++)
            offer(completion, "", slice_of(listing.queues[i].name), "", NULL);
    listing_free(&listing);
    api_close(&api);
}

/* offer_values and offer_operands return false to let the shell complete file names. */
static bool offer_values(struct completion *completion, const struct command_option *option)
{
    if (option->takes == TAKES_QUEUE) offer_queues(completion);
    if (option->takes == TAKES_CHOICE) offer_choices(completion, slice_of(option->value));
    return option->takes != TAKES_PATH;
}

static bool offer_operands(struct completion *completion, const char *operands, int position)
{
    /* The word of the usage that describes this position. The last one, or one that repeats, stands for any
     * further. */
    struct slice rest = slice_of(operands), word = {0};
    for (int i = 0; i <= position && rest.size && !slice_equal(word, SLICE("QUEUE...")); i++)
        word = slice_cut(&rest, ' ');
    if (slice_starts_with(word, SLICE("["))) word = slice_skip(word, 1);
    if (slice_starts_with(word, SLICE("QUEUE")) || slice_starts_with(word, SLICE("PREFIX")))
        offer_queues(completion);
    if (position && slice_starts_with(rest, SLICE("--")))
        offer(completion, "", SLICE("--"), "", "The command follows");
    if (slice_starts_with(word, SLICE("COMMAND]"))) offer_commands(completion);
    if (word.size && memchr(word.data, '|', word.size))
        offer_choices(completion, slice_prefix(word, word.size - 1));
    for (size_t i = 0; slice_starts_with(word, SLICE("NAME=")) && i < setting_count; i++)
        offer(completion, "", slice_of(setting_table[i].name), "=", setting_table[i].help);
    return !slice_starts_with(word, SLICE("FILE")) && !slice_starts_with(word, SLICE("DIR"));
}

/* Whether the word is an option whose value is the next word. */
static bool awaits_value(const struct subcommand *command, const char *word, struct command_option *option)
{
    for (size_t i = 0; command_option_at(command, i, option); i++)
        if (word[1] == '-' ? strcmp(word + 2, option->name) == 0
                           : word[1] && word[1] == option->letter && !word[2])
            return option->takes != TAKES_NOTHING;
    return false;
}

static bool offer_arguments(struct completion *completion, const struct subcommand *command, char **words,
                            int count)
{
    struct command_option option;
    int position = 0;
    for (int i = 0; i < count; i++) {
        if (strcmp(words[i], "--") == 0) return false;
        position += words[i][0] != '-';
        if (words[i][0] != '-' || !awaits_value(command, words[i], &option)) continue;
        if (++i == count) return offer_values(completion, &option);
        for (size_t j = 0; j < SERVER_OPTION_COUNT; j++)
            if (option.name == server_options[j].name)
                completion->server[j] = (struct option_value){.given = true, .text = words[i]};
    }
    if (!slice_starts_with(completion->typed, SLICE("-")))
        return (position >= command->most) || offer_operands(completion, command->operands, position);
    for (size_t i = 0; command_option_at(command, i, &option); i++)
        offer(completion, "--", slice_of(option.name), "", option.help);
    offer(completion, "--", SLICE("help"), "", "Explain the command");
    return true;
}

static int complete(int argc, char **argv)
{
    struct completion completion = {.typed = slice_of(argc > 1 ? argv[argc - 1] : "")};
    const struct subcommand *command = argc > 2 ? command_find(argv[1]) : NULL;
    if (argc <= 2) offer_commands(&completion);
    bool handled = !command || offer_arguments(&completion, command, argv + 2, argc - 3);
    int status = output_finish(&completion.out);
    return handled ? status : EXIT_NOTHING;
}

const struct subcommand completion_command = {.name = "__complete", .main = complete};
