// A table that is refreshed in place, so that focus and selection stay where they were.

import { button, fill, h } from "./dom.js";
import { keepingFocus } from "./focus.js";

// A column is {title, cell(row)} and perhaps: `kind`, the classes of its cells; `hint`; `sortKey`, which is
// passed to onSort; and `optional`, which hides it while all its cells are empty. `key(row)` tells rows
// apart.
export function createTable({ label, columns, key, onSort }) {
  const headers = columns.map(({ title, kind, hint, sortKey }) =>
    h(
      "th",
      { scope: "col", class: kind, title: hint },
      sortKey ? button(title, () => onSort(sortKey)) : title,
    ),
  );
  const body = h("tbody");
  const note = h("p.empty");
  let shown = new Map();

  function draw(row) {
    const element =
      shown.get(key(row)) ??
      h(
        "tr",
        columns.map(({ kind }) => h("td", { class: kind })),
      );
    columns.forEach(({ cell }, i) => {
      const content = cell(row);
      fill(element.cells[i], content).classList.toggle("nil", content === "0" || content === "–");
    });
    return [key(row), element];
  }

  function arrange(rows) {
    shown = new Map(rows.map(draw));
    const wanted = [...shown.values()];
    if (wanted.length !== body.rows.length || wanted.some((element, i) => element !== body.rows[i]))
      body.replaceChildren(...wanted);
  }

  function hideIfEmpty(column) {
    const cells = [...body.rows].map((row) => row.cells[column]);
    const isEmpty = !cells.some((cell) => cell.firstChild);
    for (const cell of [headers[column], ...cells]) cell.hidden = isEmpty;
  }

  return {
    element: h("div.scroll", h("table", { "aria-label": label }, h("thead", h("tr", headers)), body), note),

    update(rows, whenEmpty) {
      keepingFocus(() => arrange(rows));
      fill(note, !rows.length && whenEmpty);
      columns.forEach(({ optional }, i) => optional && hideIfEmpty(i));
    },

    showSort(sortKey, descending) {
      const direction = descending ? "descending" : "ascending";
      columns.forEach((column, i) => (headers[i].ariaSort = column.sortKey === sortKey ? direction : null));
    },
  };
}

// The last column, of each row's buttons.
export const actionsColumn = (cell, options) => ({
  title: h("span.unseen", "Actions"),
  kind: "action",
  cell,
  ...options,
});

// Previous and Next. onTurn is called with -1 or 1.
export function createPager(onTurn) {
  const summary = h("span.muted");
  const previous = button("Previous", () => onTurn(-1), { "data-key": "[", hidden: true });
  const next = button("Next", () => onTurn(1), { "data-key": "]", hidden: true });
  return {
    element: h("div.pager", summary, previous, next),
    update(text, hasPrevious, hasNext) {
      fill(summary, text);
      keepingFocus(() => {
        previous.disabled = !hasPrevious;
        next.disabled = !hasNext;
        previous.hidden = next.hidden = !hasPrevious && !hasNext;
      });
    },
  };
}
