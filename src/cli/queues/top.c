/* top.c: `saker top`. On a terminal it redraws one screen, and restores the terminal when it ends. */
#include <poll.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/signals.h"
#include "cli/client/listing.h"
#include "cli/grid.h"
#include "cli/output.h"
#include "cli/text.h"

enum { INTERVAL, COUNT, JSON };
enum { ROWS_ABOVE_QUEUES = 4, REQUEST_TIMEOUT_MS = 5000, WIDEST_NAME = 40 };

static const struct command_option options[] = {
    [INTERVAL] = {OPTION("interval", TAKES_DURATION, "TIME", "Between updates"), .initial = "1s",
                  .letter = 'i', .least = 10, .most = HOUR_MS},
    [COUNT] = {OPTION("count", TAKES_COUNT, "N", "Stop after this many updates"), .letter = 'n', .least = 1},
    [JSON] = {JSON_FLAG("each update")},
    {0},
};

struct top {
    const struct invocation *args;
    struct api *api;
    struct listing before;
    int64_t before_ns;
    bool full_screen;
    struct buffer frame;
};

/* The rate at which the named counters, together, have grown. After a restart they begin anew. */
static int64_t rate_of(const struct json_tree *now, const struct json_tree *before, const char *const *names,
                       double seconds)
{
    int64_t growth = 0;
    for (; before && *names; names++)
        growth += tree_get_integer(now, *names) - tree_get_integer(before, *names);
    return (int64_t)((double)MAX(growth, 0) / seconds + 0.5);
}

struct row {
    const struct listed_queue *queue;
    int64_t in_per_second, out_per_second, depth;
};

static struct row make_row(const struct top *top, const struct listed_queue *queue, double seconds)
{
    static const char *const in[] = {"puts", "moved_in", "passed_on", NULL};
    static const char *const out[] = {"takes", "confirms", "removed", "moved_out", "passed_on", NULL};
    static const struct json_tree zeros; /* Where a new queue's counters started. */
    const struct json_tree *counters = tree_get(queue->stats, "counters");
    const struct json_tree *earlier = tree_get(listing_find(&top->before, slice_of(queue->name)), "counters");
    if (!earlier && top->before.first_page) earlier = &zeros;
    return (struct row){queue, rate_of(counters, earlier, in, seconds),
                        rate_of(counters, earlier, out, seconds), queue_depth(queue->stats)};
}

static int by_activity(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int64_t lead = a->in_per_second + a->out_per_second - b->in_per_second - b->out_per_second;
    if (lead) return lead > 0 ? -1 : 1;
    if (a->depth != b->depth) return a->depth > b->depth ? -1 : 1;
    return strcmp(a->queue->name, b->queue->name);
}

static void add_row(struct grid *grid, const struct row *row, struct buffer *scratch)
{
    static const char *const counts[] = {"ready", "delayed", "leased"};
    const struct json_tree *queue = row->queue->stats;
    scratch->size = 0;
    text_add_printable(scratch, slice_of(row->queue->name), WIDEST_NAME);
    if (tree_is_true(tree_get(queue, "paused"))) buffer_add(scratch, SLICE(" (paused)"));
    grid_add(grid, buffer_slice(scratch));
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        grid_add_text(grid, human_count(tree_get_integer(queue, counts[i])).text);
    grid_add_text(grid, human_count(row->in_per_second).text);
    grid_add_text(grid, human_count(row->out_per_second).text);
    grid_add_text(grid, human_oldest_age(queue).text);
}

/* The rows cannot be added up for this, as a message that moves shows in several. */
static struct human_text total_rate(const struct top *top, const struct json_tree *totals, const char *name,
                                    double seconds)
{
    const struct json_tree *before = tree_get(top->before.first_page, "totals");
    return human_count(rate_of(totals, before, (const char *const[]){name, NULL}, seconds));
}

static void add_headline(struct buffer *out, const struct top *top, const struct listing *now, double seconds)
{
    const struct json_tree *totals = tree_get(now->first_page, "totals");
    if (!totals) { /* A token limited to some queues gets no totals. */
        buffer_printf(out, "%s queues", human_count((int64_t)now->count).text);
        return;
    }
    buffer_printf(out, "%s queues, %s ready, %s in/s, %s out/s, memory %s, disk %s%s, %s syncs/s",
                  human_count(tree_get_integer(totals, "queues")).text,
                  human_count(tree_get_integer(totals, "ready")).text,
                  total_rate(top, totals, "stored", seconds).text,
                  total_rate(top, totals, "finished", seconds).text,
                  human_size(tree_get_integer(totals, "memory_bytes")).text,
                  human_size(tree_get_integer(totals, "disk_bytes")).text,
                  tree_is_true(tree_get(totals, "disk_full")) ? " (FULL)" : "",
                  total_rate(top, totals, "syncs", seconds).text);
}

static void draw(struct top *top, const struct listing *now, double seconds)
{
    struct terminal_size size = terminal_size(top->full_screen ? STDOUT_FILENO : -1);
    struct buffer scratch = {0};
    add_headline(&scratch, top, now, seconds);
    text_add_printable(&top->frame, buffer_slice(&scratch), size.columns);
    buffer_add(&top->frame, SLICE("\n\n"));

    struct row *rows = calloc(now->count + 1, sizeof *rows);
    size_t count = rows ? now->count : 0;
    for (size_t i = 0; i < count; i++) rows[i] = make_row(top, &now->queues[i], seconds);
    if (rows) qsort(rows, count, sizeof *rows, by_activity);
    struct grid grid = {.layout = "lrrrrrr"};
    grid_add_heading(&grid, "QUEUE|READY|DELAYED|LEASED|IN/S|OUT/S|OLDEST");
    for (size_t i = 0; i < count && i + ROWS_ABOVE_QUEUES < size.rows; i++)
        add_row(&grid, &rows[i], &scratch);
    grid_finish(&grid, size.columns, &top->frame);
    if (!top->full_screen) buffer_add_char(&top->frame, '\n');
    top->frame.failed |= !rows || scratch.failed;
    free(rows);
    buffer_free(&scratch);
}

/* The listing as the API gives it, on one page, with each queue's rates added. */
static void write_json(struct top *top, const struct listing *now, double seconds)
{
    struct buffer *out = &top->frame;
    buffer_add(out, SLICE("{\"queues\":["));
    for (size_t i = 0; i < now->count; i++) {
        struct row row = make_row(top, &now->queues[i], seconds);
        json_add_comma(out);
        buffer_add_char(out, '{');
        TREE_FOREACH (member, row.queue->stats) tree_write_member(out, member);
        json_add_int_member(out, "in_per_second", row.in_per_second);
        json_add_int_member(out, "out_per_second", row.out_per_second);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
    TREE_FOREACH (member, now->first_page)
        if (!tree_is_named(member, "queues")) tree_write_member(out, member);
    buffer_add(out, SLICE("}\n"));
}

/* Leaves what is to be shown in `frame`. False if the server gave nothing. */
static bool refresh(struct top *top)
{
    struct listing now;
    if (!listing_fetch(&now, top->api, top->args->operands[0])) return false;
    int64_t now_ns = clock_monotonic_ns();
    double seconds = (double)(now_ns - top->before_ns) / 1e9;
    if (top->args->options[JSON].given)
        write_json(top, &now, seconds);
    else
        draw(top, &now, seconds);
    listing_free(&top->before);
    top->before = now;
    top->before_ns = now_ns;
    return true;
}

/* Overwrites the screen line by line, as clearing it first would flicker. */
static int repaint(struct top *top)
{
    struct buffer screen = {.failed = top->frame.failed};
    buffer_add(&screen, SLICE("\033[H"));
    for (struct slice rest = buffer_slice(&top->frame); rest.size;) {
        struct slice line = slice_cut(&rest, '\n');
        buffer_printf(&screen, "\033[K%.*s\n", SLICE_ARGS(line));
    }
    buffer_add(&screen, SLICE("\033[J"));
    top->frame.size = 0;
    return output_finish(&screen);
}

/* Sleeps for one interval. False if the user pressed q or a signal came. */
static bool wait_interval(const struct top *top, int signals)
{
    struct pollfd watched[] = {{.fd = signals, .events = POLLIN},
                               {.fd = top->full_screen ? STDIN_FILENO : -1, .events = POLLIN}};
    if (poll(watched, COUNT_OF(watched), (int)top->args->options[INTERVAL].number) <= 0) return true;
    char key;
    return !watched[0].revents && read(STDIN_FILENO, &key, 1) == 1 && key != 'q';
}

static int watch(struct top *top, int signals)
{
    for (int64_t shown = 1;; shown++) {
        int status = top->full_screen ? repaint(top) : output_flush(&top->frame);
        if (status != EXIT_SUCCESS || shown == top->args->options[COUNT].number ||
            !wait_interval(top, signals))
            return status;
        if (refresh(top)) continue;
        if (!top->full_screen) return api_report_error(top->api);
        text_add_printable(&top->frame, slice_of(top->api->error.text), SIZE_MAX);
    }
}

static int watch_full_screen(struct top *top, struct termios usual)
{
    struct error error;
    int signals = signals_catch(SIGQUIT, &error);
    if (signals < 0) return command_fail(EXIT_FAILURE, "%s", error.text);
    struct termios keys = usual;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VSUSP] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    /* To the alternate screen, without a cursor, and back. */
    int status =
        write_fully(STDOUT_FILENO, SLICE("\033[?1049h\033[?25l")) ? watch(top, signals) : EXIT_FAILURE;
    if (!write_fully(STDOUT_FILENO, SLICE("\033[?25h\033[?1049l"))) status = EXIT_FAILURE;
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    close(signals);
    return status;
}

static int run_top(const struct invocation *args, struct api *api)
{
    struct top top = {.args = args, .api = api};
    struct termios usual;
    top.full_screen = !args->options[JSON].given && !args->options[COUNT].given && isatty(STDOUT_FILENO) &&
                      tcgetattr(STDIN_FILENO, &usual) == 0;
    api->timeout_ms = REQUEST_TIMEOUT_MS;
    bool seen = refresh(&top);
    /* Rates need two samples. Printed output cannot be redrawn, so discard the first frame. */
    if (seen && !top.full_screen) {
        top.frame.size = 0;
        seen = wait_interval(&top, -1) && refresh(&top);
    }
    int status = !seen             ? api_report_error(api)
                 : top.full_screen ? watch_full_screen(&top, usual)
                                   : watch(&top, -1);
    listing_free(&top.before);
    buffer_free(&top.frame);
    return status;
}

const struct subcommand top_command = {
    .name = "top",
    .operands = "[PREFIX]",
    .most = 1,
    .summary = "Watch queues live, the busiest first",
    .details = "Press q to leave. With --count or --json, or without a terminal, it prints one update after "
               "another.\n",
    .examples = "saker top\n"
                "saker top mail --count 1 --interval 10s --json\n",
    .options = options,
    .run_on_server = run_top,
};
