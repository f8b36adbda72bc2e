/* ls.c: `saker ls`. */

#include "cli/client/listing.h"
#include "cli/grid.h"
#include "cli/output.h"
#include "cli/text.h"

enum { JSON };

static const struct command_option options[] = {[JSON] = {JSON_FLAG("each queue, with its counters,")}, {0}};

static void add_row(struct grid *grid, const struct listed_queue *listed, struct buffer *notes)
{
    const struct json_tree *queue = listed->stats;
    static const char *const counts[] = {"ready", "delayed", "leased", "waiters"};
    grid_add_text(grid, listed->name);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        grid_add_text(grid, human_count(tree_get_integer(queue, counts[i])).text);
    grid_add_text(grid, human_size(tree_get_integer(queue, "bytes")).text);
    grid_add_text(grid, human_oldest_age(queue).text);
    notes->size = 0;
    if (tree_is_true(tree_get(queue, "paused"))) buffer_add(notes, SLICE("paused "));
    struct slice feeds = tree_get_string(queue, "feeds");
    if (feeds.data)
        buffer_printf(notes, "%s %.*s", tree_get(queue, "alias") ? "alias for" : "feeds", SLICE_ARGS(feeds));
    grid_add(grid, buffer_slice(notes));
}

static int run_ls(const struct invocation *args, struct api *api)
{
    struct listing listing;
    if (!listing_fetch(&listing, api, args->operands[0])) return api_report_error(api);
    struct buffer out = {0}, notes = {0};
    if (args->options[JSON].given) {
        for (size_t i = 0; i < listing.count; i++) {
            tree_write(&out, listing.queues[i].stats);
            buffer_add_char(&out, '\n');
        }
    } else if (listing.count) {
        struct grid grid = {.layout = "lrrrrrrl"};
        grid_add_heading(&grid, "QUEUE|READY|DELAYED|LEASED|WAITERS|SIZE|OLDEST|NOTES");
        for (size_t i = 0; i < listing.count; i++) add_row(&grid, &listing.queues[i], &notes);
        grid_finish(&grid, SIZE_MAX, &out);
    } else if (args->operands[0]) {
        command_say("no queue's name starts with '%s'", args->operands[0]);
    } else {
        command_say("there are no queues yet; try: saker put jobs hello");
    }
    out.failed |= notes.failed;
    buffer_free(&notes);
    listing_free(&listing);
    return output_finish(&out);
}

const struct subcommand ls_command = {
    .name = "ls",
    .operands = "[PREFIX]",
    .most = 1,
    .summary = "List queues",
    .examples = "saker ls\n"
                "saker ls mail --json | jq .ready\n",
    .options = options,
    .run_on_server = run_ls,
};
