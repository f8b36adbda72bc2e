/* command.h: a subcommand and its options, as data. Parsing, help, completion and the man page are all
 * derived from it. commands.c lists every command. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "base/error.h"
#include "base/slice.h"

/* Beside EXIT_SUCCESS and EXIT_FAILURE. */
enum { EXIT_USAGE = 2, EXIT_NOTHING, EXIT_UNREACHABLE, EXIT_DENIED, EXIT_JOBS_FAILED };

enum option_takes {
    TAKES_NOTHING,
    TAKES_TEXT,
    TAKES_PATH,
    TAKES_QUEUE,
    TAKES_CHOICE, /* One of the words in `value`, which are joined by '|'. */
    TAKES_COUNT,
    TAKES_SIZE,
    TAKES_DURATION, /* A bare number is seconds. */
};

/* A list of these ends in one without a name. */
struct command_option {
    const char *name;
    enum option_takes takes;
    const char *value; /* What help calls the value. */
    const char *help;
    const char *initial; /* As the user would write it. */
    char letter;
    int64_t least, most; /* For numbers. A `most` of 0 is no limit. */
};

#define OPTION(word, kind, called, purpose)                                                                  \
    .name = (word), .takes = (kind), .value = (called), .help = (purpose)
#define FLAG(word, purpose) .name = (word), .help = (purpose)
#define JSON_FLAG(what) FLAG("json", "Print " what " as a line of JSON")

struct option_value {
    bool given;
    const char *text; /* The last one given, or the initial one, or NULL. */
    int64_t number;   /* A count, bytes, milliseconds, or the index of a choice. */
};

enum { COMMAND_OPTIONS_MAX = 16, OPERANDS_ANY = INT32_MAX };
enum server_option { SERVER_URL, SERVER_TOKEN_FILE, SERVER_CA_FILE, SERVER_OPTION_COUNT };

/* What the user asked for, checked against the command's declaration. */
struct invocation {
    char **operands; /* Ends in NULL. */
    int operand_count;
    int before_dashes;                                /* How many operands came before any `--`. */
    struct option_value options[COMMAND_OPTIONS_MAX]; /* In the order declared. */
    struct option_value server[SERVER_OPTION_COUNT];
    /* Every use of the command's options, in order, for those that may be repeated. */
    struct option_use {
        int option;
        const char *text;
    } * uses;
    int use_count;
};

struct api;

struct subcommand {
    const char *name;
    const char *operands; /* For help. If it starts with QUEUE, that operand is checked and completed. */
    int fewest, most;     /* Operands. */
    const char *summary;  /* One line. Without it the command is not listed. */
    const char *details;  /* Paragraphs, each ending in a newline. */
    const char *examples; /* Lines, each ending in a newline. */
    const struct command_option *options;

    /* One of these three is set. Each returns the exit status. */
    int (*run)(const struct invocation *args);
    int (*run_on_server)(const struct invocation *args, struct api *api); /* It takes server_options too. */
    int (*main)(int argc, char **argv);                                   /* It reads its own arguments. */
    /* With `main`, in place of `options`: fills in one, or returns false past the last. */
    bool (*describe_option)(size_t index, struct command_option *option);
};

extern const struct subcommand *const commands[]; /* Ends in NULL. */
extern const struct command_option server_options[];

/* NULL for an unknown name. */
const struct subcommand *command_find(const char *name);
/* Says so, with any name that is close, and returns EXIT_USAGE. */
int command_unknown(const char *name);
/* Its own options, then server_options if it takes them. False past the last. */
bool command_option_at(const struct subcommand *command, size_t index, struct command_option *option);
/* argv[0] is the command's name. Returns the exit status. */
int command_run(const struct subcommand *command, int argc, char **argv);
bool check_queue_name(const char *name, struct error *error);

/* One line on standard error, after the running command's name, with control characters escaped. */
PRINTF_LIKE(1, 2) void command_say(const char *format, ...);
/* The same, and returns `status`. For EXIT_USAGE it points to the help. */
PRINTF_LIKE(2, 3) int command_fail(int status, const char *format, ...);

#endif
