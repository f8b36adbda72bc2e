/* commands.c: every command, in the order that help lists them. */
#include "cli/command.h"

extern const struct subcommand backup_command, bench_command, check_command, completion_command,
    config_command, delete_command, export_command, flush_command, get_command, help_command, import_command,
    ls_command, manual_command, pause_command, peek_command, put_command, redrive_command, resume_command,
    schedule_command, serve_command, top_command, work_command;

const struct subcommand *const commands[] = {
    &serve_command,
    &put_command,
    &get_command,
    &work_command,
    &ls_command,
    &peek_command,
    &top_command,
    &config_command,
    &schedule_command,
    &pause_command,
    &resume_command,
    &redrive_command,
    &flush_command,
    &delete_command,
    &export_command,
    &import_command,
    &check_command,
    &backup_command,
    &bench_command,
    &help_command,
    &completion_command,
    &manual_command,
    NULL,
};
