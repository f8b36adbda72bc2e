/* folder.c: `saker check` and `saker backup`, which work on a data folder rather than through a server. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "journal/inspect.h"

struct watched {
    struct inspection inspection;
    struct progress progress;
};

static void show_progress(struct inspection *inspection, int64_t more_bytes)
{
    struct progress *progress = &CONTAINER_OF(inspection, struct watched, inspection)->progress;
    progress->total = inspection->total_bytes;
    progress_add(progress, more_bytes);
}

static void show_damage(struct inspection *inspection, const char *file, const char *what)
{
    progress_clear(&CONTAINER_OF(inspection, struct watched, inspection)->progress);
    printf("%s: %s\n", file, what);
}

static struct watched watch(const char *label)
{
    return (struct watched){.inspection = {.on_damage = show_damage, .on_progress = show_progress},
                            .progress = progress_start(label, PROGRESS_BYTES, 0)};
}

static int report_outcome(struct watched *watched, bool done, const struct error *error)
{
    const struct inspection *found = &watched->inspection;
    progress_clear(&watched->progress);
    if (!done) return command_fail(EXIT_FAILURE, "%s", error->text);
    printf("%s (%s), queues: %s, segments: %s\n", human_messages(found->messages).text,
           human_size(found->message_bytes).text, human_count(found->queues).text,
           human_count(found->segments).text);
    if (found->damaged == 0) return EXIT_SUCCESS;
    return command_fail(EXIT_FAILURE,
                        "damage found: %s. A server still opens the folder, without what is lost",
                        human_count(found->damaged).text);
}

static int run_check(const struct invocation *args)
{
    struct error error;
    struct watched watched = watch("Checking");
    struct disk *disk = folder_disk_open(args->operands[0], FOLDER_READ, &error);
    bool checked = disk && journal_check(disk, &watched.inspection, &error);
    if (disk) disk->destroy(disk);
    int status = report_outcome(&watched, checked, &error);
    if (status == EXIT_SUCCESS) puts("No damage found.");
    return status;
}

static int run_backup(const struct invocation *args)
{
    struct error error;
    struct watched watched = watch("Copying");
    struct disk *from = folder_disk_open(args->operands[0], FOLDER_READ, &error);
    struct disk *to = from ? folder_disk_open(args->operands[1], FOLDER_OWN, &error) : NULL;
    bool copied = to && journal_backup(from, to, &watched.inspection, &error);
    if (from) from->destroy(from);
    if (to) to->destroy(to);
    return report_outcome(&watched, copied, &error);
}

const struct subcommand check_command = {
    .name = "check",
    .operands = "DIR",
    .fewest = 1,
    .most = 1,
    .summary = "Verify a data folder, and say what is damaged",
    .details = "Reads every commit and message, and changes nothing. The folder's server may be running.\n",
    .examples = "saker check ./saker-data\n",
    .run = run_check,
};

const struct subcommand backup_command = {
    .name = "backup",
    .operands = "DIR NEW_DIR",
    .fewest = 2,
    .most = 2,
    .summary = "Copy a data folder as it is at one moment",
    .details =
        "The folder's server may be running. The copy is synced, and is a data folder itself: to restore it, "
        "copy it again and serve from that, as serving changes a folder.\n",
    .examples = "saker backup ./saker-data /backup/monday\nsaker backup /backup/monday ./restored\nsaker "
                "serve --data ./restored\n",
    .run = run_backup,
};
