#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/text.h"

enum { FIRST_DRAW_NS = 300000000, REDRAW_NS = 100000000, BAR_CELLS = 20 };

#define ERASE_LINE "\r\033[K"

struct progress progress_start(const char *label, enum progress_unit unit, int64_t total)
{
    int64_t now = clock_monotonic_ns();
    return (struct progress){.total = total,
                             .label = label,
                             .unit = unit,
                             .started_ns = now,
                             .due_ns = now + FIRST_DRAW_NS,
                             .on_terminal = isatty(STDERR_FILENO)};
}

static void describe(const struct progress *progress, double seconds, struct buffer *out)
{
    struct human_text (*amount)(int64_t) = progress->unit == PROGRESS_BYTES ? human_size : human_count;
    double done = (double)progress->done, total = (double)MAX(progress->total, progress->done);
    buffer_printf(out, "%s ", progress->label);
    if (progress->total) {
        buffer_add_char(out, '[');
        for (int cell = 0; cell < BAR_CELLS; cell++)
            buffer_add_char(out, cell + 1 <= BAR_CELLS * done / total ? '#' : '.');
        buffer_printf(out, "] %d%% ", (int)(100 * done / total));
    }
    buffer_printf(out, "%s, %s/s", amount(progress->done).text, amount((int64_t)(done / seconds)).text);
    if (done > 0 && total > done)
        buffer_printf(out, ", %s left", human_duration((int64_t)(1000 * seconds * (total / done - 1))).text);
    if (progress->note) buffer_printf(out, ", %s", progress->note);
}

void progress_add(struct progress *progress, int64_t more)
{
    progress->done += more;
    int64_t now = progress->on_terminal ? clock_monotonic_ns() : 0;
    if (now < progress->due_ns) return;
    progress->due_ns = now + REDRAW_NS;
    struct buffer words = {0}, line = {0};
    describe(progress, (double)(now - progress->started_ns) / 1e9, &words);
    /* A line that wrapped could not be erased. */
    text_add_printable(&line, buffer_slice(&words), terminal_size(STDERR_FILENO).columns - 1);
    fprintf(stderr, ERASE_LINE "%.*s", SLICE_ARGS(buffer_slice(&line)));
    progress->visible = true;
    buffer_free(&words);
    buffer_free(&line);
}

void progress_clear(struct progress *progress)
{
    if (progress->visible) fputs(ERASE_LINE, stderr);
    progress->visible = false;
}
