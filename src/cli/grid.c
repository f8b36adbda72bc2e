#include "cli/grid.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/wire.h"
#include "cli/text.h"

enum { WIDEST_CELL = 1000, GUTTER = 2 };

void grid_add(struct grid *grid, struct slice cell)
{
    size_t width = text_add_printable(&grid->cells, cell, WIDEST_CELL);
    buffer_add_char(&grid->cells, '\0');
    wire_add(&grid->cells, width);
    grid->widths[grid->column] = MAX(grid->widths[grid->column], width);
    if (!grid->layout[++grid->column]) grid->column = 0;
}

void grid_add_text(struct grid *grid, const char *cell)
{
    grid_add(grid, slice_of(cell));
}

void grid_add_number(struct grid *grid, int64_t number)
{
    char digits[sizeof "-9223372036854775808"];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    grid_add_text(grid, digits);
}

void grid_add_heading(struct grid *grid, const char *cells)
{
    for (struct slice rest = slice_of(cells); rest.size;) grid_add(grid, slice_cut(&rest, '|'));
}

void grid_finish(struct grid *grid, size_t width, struct buffer *out)
{
    struct buffer line = {0};
    for (struct wire in = {.rest = buffer_slice(&grid->cells)}; in.rest.size && !grid->cells.failed;) {
        line.size = 0;
        for (size_t column = 0; grid->layout[column]; column++) {
            struct slice cell = slice_cut(&in.rest, '\0');
            int spare = (int)(grid->widths[column] - wire_get(&in));
            int before = grid->layout[column] == 'r' ? spare : 0;
            buffer_printf(&line, "%*s%.*s%*s", before, "", SLICE_ARGS(cell), spare - before + GUTTER, "");
        }
        while (line.size && line.data[line.size - 1] == ' ') line.size--;
        text_add_printable(out, buffer_slice(&line), width);
        buffer_add_char(out, '\n');
    }
    out->failed |= line.failed || grid->cells.failed;
    buffer_free(&line);
    buffer_free(&grid->cells);
}
