/* grid.h: a table for people. Cells are given row by row, and may hold any bytes. */
#ifndef CLI_GRID_H
#define CLI_GRID_H

#include "base/buffer.h"

enum { GRID_COLUMNS_MAX = 12 };

/* Set `layout` and zero the rest. */
struct grid {
    const char *layout; /* A letter for each column: 'l' aligns it left, and 'r' right. */
    struct buffer cells;
    size_t column, widths[GRID_COLUMNS_MAX];
};

void grid_add(struct grid *grid, struct slice cell);
void grid_add_text(struct grid *grid, const char *cell);
/* Exact, as an id needs: no separators or rounding. */
void grid_add_number(struct grid *grid, int64_t number);
/* Several cells, joined by '|'. */
void grid_add_heading(struct grid *grid, const char *cells);
/* Adds the lines, each cut to `width` columns, and frees the grid. */
void grid_finish(struct grid *grid, size_t width, struct buffer *out);

#endif
