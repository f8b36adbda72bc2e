/* main.c: picks the subcommand from commands.c. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/help.h"
#include "cli/output.h"

/* Opens /dev/null on any closed standard descriptor, in the mode that makes every use of it fail. Otherwise
 * the next socket would take its number, and messages written to it would count as delivered. */
static bool occupy_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    if (!occupy_standard_descriptors()) return EXIT_FAILURE;
    if (argc < 2) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        help_print_overview();
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--version") == 0 || strcmp(word, "version") == 0)
        return write_fully(STDOUT_FILENO, SLICE("saker " SAKER_VERSION "\n")) ? EXIT_SUCCESS : EXIT_FAILURE;
    const struct subcommand *command =
        command_find(strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 ? "help" : word);
    if (command) return command_run(command, argc - 1, argv + 1);
    if (word[0] == '-')
        return command_fail(EXIT_USAGE, "options come after the command: saker COMMAND %s ...", word);
    return command_unknown(word);
}
