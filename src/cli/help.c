/* help.c: `saker help`, and the man page's account of the commands. */
#include "cli/help.h"

#include "cli/output.h"

enum { PAGE_WIDTH = 80, OPTION_HELP_COLUMN = 28 };

/* Adds the words and ends the line, which has reached `column`. Further lines start at `indent`. */
static void add_wrapped(struct buffer *out, struct slice words, size_t column, size_t indent)
{
    while (words.size) {
        struct slice word = slice_cut(&words, ' ');
        if (column > indent && column + 1 + word.size > PAGE_WIDTH) {
            buffer_add_char(out, '\n');
            column = 0;
        }
        size_t gap = column < indent ? indent - column : column > 0;
        buffer_printf(out, "%*s%.*s", (int)gap, "", SLICE_ARGS(word));
        column += gap + word.size;
    }
    buffer_add_char(out, '\n');
}

static void add_usage(struct buffer *out, const struct subcommand *command)
{
    buffer_printf(out, "saker %s%s%s%s", command->name,
                  command_option_at(command, 0, &(struct command_option){0}) ? " [OPTIONS]" : "",
                  command->operands ? " " : "", command->operands ? command->operands : "");
}

/* Both replace what `out` held. */
static struct slice spell_option(struct buffer *out, const struct command_option *option)
{
    out->size = 0;
    if (option->letter) buffer_printf(out, "-%c, ", option->letter);
    buffer_printf(out, "--%s", option->name);
    if (option->takes != TAKES_NOTHING) buffer_printf(out, " %s", option->value);
    return buffer_slice(out);
}

static struct slice explain_option(struct buffer *out, const struct command_option *option)
{
    out->size = 0;
    buffer_add(out, slice_of(option->help));
    if (option->initial) buffer_printf(out, " (default %s)", option->initial);
    return buffer_slice(out);
}

static void add_option(struct buffer *out, const struct command_option *option, struct buffer *scratch)
{
    size_t start = out->size;
    buffer_add(out, option->letter ? SLICE("  ") : SLICE("      "));
    buffer_add(out, spell_option(scratch, option));
    size_t column = out->size - start;
    if (column + 2 > OPTION_HELP_COLUMN) {
        buffer_add_char(out, '\n');
        column = 0;
    }
    add_wrapped(out, explain_option(scratch, option), column, OPTION_HELP_COLUMN);
}

int help_print_command(const struct subcommand *command)
{
    struct buffer out = {0}, scratch = {0};
    buffer_add(&out, SLICE("Usage: "));
    add_usage(&out, command);
    if (command->summary) buffer_printf(&out, "\n\n%s.", command->summary);
    buffer_add_char(&out, '\n');
    for (struct slice rest = slice_of(command->details); rest.size;) {
        buffer_add_char(&out, '\n');
        add_wrapped(&out, slice_cut(&rest, '\n'), 0, 0);
    }
    struct command_option option;
    for (size_t i = 0; command_option_at(command, i, &option); i++) {
        if (i == 0) buffer_add(&out, SLICE("\nOptions:\n"));
        add_option(&out, &option, &scratch);
    }
    if (command->examples) buffer_add(&out, SLICE("\nExamples:\n"));
    for (struct slice rest = slice_of(command->examples); rest.size;) {
        struct slice example = slice_cut(&rest, '\n');
        buffer_printf(&out, "  %.*s\n", SLICE_ARGS(example));
    }
    out.failed |= scratch.failed;
    buffer_free(&scratch);
    return output_finish(&out);
}

int help_print_overview(void)
{
    struct buffer out = {0};
    buffer_add(&out, SLICE("saker is a work-queue server, and its client.\n\n"
                           "Usage: saker COMMAND [OPTIONS] [ARGUMENTS]\n"
                           "       saker --version\n\nCommands:\n"));
    for (const struct subcommand *const *command = commands; *command; command++)
        if ((*command)->summary) buffer_printf(&out, "  %-9s%s\n", (*command)->name, (*command)->summary);
    buffer_add(&out, SLICE("\nTo begin:\n"
                           "  saker serve &\n"
                           "  saker put jobs hello\n"
                           "  saker work jobs -- cat\n"));
    return output_finish(&out);
}

/* Keeps scdoc from reading any of the text as markup. */
static void add_scdoc(struct buffer *out, const char *before, struct slice text, const char *after)
{
    buffer_add(out, slice_of(before));
    for (size_t i = 0; i < text.size; i++) {
        if (strchr(i ? "*_\\" : "*_\\-", text.data[i])) buffer_add_char(out, '\\');
        buffer_add_char(out, text.data[i]);
    }
    buffer_add(out, slice_of(after));
}

static void add_scdoc_option(struct buffer *out, const struct command_option *option, struct buffer *scratch)
{
    add_scdoc(out, "*", spell_option(scratch, option), "*\n");
    add_scdoc(out, "\t", explain_option(scratch, option), ".\n\n");
}

static void add_scdoc_command(struct buffer *out, const struct subcommand *command, struct buffer *scratch)
{
    buffer_add(out, SLICE("## "));
    add_usage(out, command);
    add_scdoc(out, "\n\n", slice_of(command->summary), ".\n\n");
    for (struct slice rest = slice_of(command->details); rest.size;)
        add_scdoc(out, "", slice_cut(&rest, '\n'), "\n\n");
    struct command_option option;
    for (size_t i = 0; command_option_at(command, i, &option); i++) {
        if (option.name == server_options[0].name) break; /* These have a section of their own. */
        add_scdoc_option(out, &option, scratch);
    }
    if (!command->examples) return;
    buffer_add(out, SLICE("Examples:\n\t"));
    for (struct slice rest = slice_of(command->examples); rest.size;) {
        struct slice example = slice_cut(&rest, '\n');
        add_scdoc(out, "", example, rest.size ? "++\n" : "\n\n");
    }
}

static int print_scdoc(const struct invocation *args)
{
    (void)args;
    struct buffer out = {0}, scratch = {0};
    for (const struct command_option *option = server_options; option->name; option++)
        add_scdoc_option(&out, option, &scratch);
    buffer_add(&out, SLICE("# COMMANDS\n\n"));
    for (const struct subcommand *const *command = commands; *command; command++)
        if ((*command)->summary) add_scdoc_command(&out, *command, &scratch);
    out.failed |= scratch.failed;
    buffer_free(&scratch);
    return output_finish(&out);
}

static int run_help(const struct invocation *args)
{
    if (args->operand_count == 0) return help_print_overview();
    const struct subcommand *command = command_find(args->operands[0]);
    if (!command) return command_unknown(args->operands[0]);
    return help_print_command(command);
}

const struct subcommand help_command = {
    .name = "help",
    .operands = "[COMMAND]",
    .most = 1,
    .summary = "Explain a command, with examples",
    .examples = "saker help work\n",
    .run = run_help,
};

/* The build sets its output into docs/saker.1.scd. */
const struct subcommand manual_command = {.name = "__manual", .run = print_scdoc};
