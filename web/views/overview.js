// Every queue. Filtering and sorting happen here, and only one page of rows is ever in the document.

import { amendAddress, queueHref, queuesHref } from "../lib/address.js";
import * as api from "../lib/api.js";
import { sparkline, Timeline } from "../lib/chart.js";
import { button, fill, h, queueLink, textInput } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { moveThroughRows } from "../lib/keys.js";
import { poll, POLL_MS } from "../lib/poll.js";
import { createPager, createTable } from "../lib/table.js";
import { createActivity, FIGURES } from "./activity.js";
import { badges, needsAttention, SMALLEST_TREND } from "./health.js";
import { MOST_LISTED, readListing } from "./listing.js";
import { describeOwners } from "./nodes.js";
import { askToPut } from "./put.js";
import { welcome } from "./welcome.js";

const ROWS = 50;

// These outlast the view, so that coming back from a queue finds the charts and rows at once.
const timeline = new Timeline();
let listing = null;

const arrow = (direction) =>
  direction && h("span.arrow", { role: "img", "aria-label": direction > 0 ? "rising" : "falling" });

const CELLS = {
  ready: ({ ready, direction }) =>
    direction ? [arrow(direction), format.count(ready)] : format.count(ready),
  dead: ({ name, dead }) =>
    dead ? h("a.alarming", { href: queueHref(name, { tab: "dead" }) }, format.count(dead)) : "0",
};

const COLUMNS = [
  {
    title: "Queue",
    sortKey: "name",
    kind: "fill",
    cell: (queue) => h("div", queueLink(queue.name), badges(queue)),
  },
  {
    title: "Trend",
    kind: "trend wide",
    hint: "Of ready messages, over 30 s",
    cell: ({ window }) =>
      sparkline(
        window.map(({ ready }) => ready),
        SMALLEST_TREND,
      ),
  },
  ...FIGURES.map(({ key, title, show, hint, room = "" }) => ({
    title,
    hint,
    sortKey: key,
    kind: `number ${room}`,
    cell: CELLS[key] ?? ((queue) => show(queue[key])),
  })),
];

// The address writes a descending sort as "-ready", and counts pages from 1.
function choiceOf({ filter = "", attention, sort = "", page }) {
  const sortKey = COLUMNS.find((column) => column.sortKey === sort.replace(/^-/, ""))?.sortKey ?? "name";
  return {
    filter,
    attention: Boolean(attention),
    sortKey,
    descending: sort[0] === "-",
    page: (page | 0) - 1,
  };
}

function paramsOf({ filter, attention, sortKey, descending, page }) {
  const sort = `${descending ? "-" : ""}${sortKey}`;
  return { filter, attention: attention && "1", sort: sort !== "name" && sort, page: page > 0 && page + 1 };
}

function chosenQueues({ filter, attention, sortKey, descending }) {
  const wanted = filter.trim().toLowerCase();
  const queues = listing.queues.filter(
    (queue) => (!wanted || queue.name.toLowerCase().includes(wanted)) && (!attention || queue.needsAttention),
  );
  if (sortKey === "name") return descending ? queues.reverse() : queues;
  return queues.sort((a, b) => (descending ? -1 : 1) * ((a[sortKey] ?? -1) - (b[sortKey] ?? -1)));
}

function notices({ totals, cut, prefix }) {
  const limit = "There are too many queues to list, and only those listed are counted here.";
  return [
    totals?.disk_full && h("p.notice.bad", "The disk is full. Puts are refused until consumers make room."),
    totals?.damaged && h("p.notice.bad", "Damage was found on disk. The server's log says where."),
    (cut || prefix) && h("p.notice", `${limit} The filter finds any by the start of its name.`),
  ];
}

function summarise({ queues, totals }) {
  const { owners } = api.knownServer();
  return [
    format.plural(totals?.queues ?? queues.length, "queue"),
    totals && `${format.bytes(totals.memory_bytes)} in memory`,
    totals && `${format.bytes(totals.disk_bytes)} ${owners ? "in the engine" : "on disk"}`,
    owners && describeOwners(api.knownServer()),
  ]
    .filter(Boolean)
    .join(" · ");
}

export function overviewView(signal) {
  let choice;
  const summary = h("span.muted");
  const warnings = h("div.stack");
  const activity = createActivity(timeline, signal);
  const table = createTable({ label: "Queues", columns: COLUMNS, key: ({ name }) => name, onSort: sortBy });
  const pager = createPager((step) => choose({ page: choice.page + step }));
  const filter = textInput({
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
    "data-key": "/",
    oninput: () => filterBy(filter.value),
    onkeydown(event) {
      if (event.key === "Escape") filterBy("");
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      moveThroughRows(1);
    },
  });
  const troubled = h("span.badge");
  const attention = button(
    ["Needs attention", troubled],
    () => choose({ attention: !choice.attention, page: 0 }),
    { "data-key": "a" },
  );
  const list = h("section.card.live", h("div.toolbar", filter, attention, pager.element), table.element);
  const figures = h("div.stack", { hidden: true }, activity.elements, list);
  const greeting = welcome();
  const put = button("Put a message", () => askToPut(null, refresh), { class: "primary", "data-key": "p" });
  const isTooLong = () => listing && (listing.cut || listing.totals?.queues > MOST_LISTED || listing.prefix);

  function choose(changes) {
    choice = { ...choice, ...changes };
    if (filter.value !== choice.filter) filter.value = choice.filter;
    attention.ariaPressed = choice.attention;
    if (listing) drawRows();
    amendAddress(paramsOf(choice));
    document.getElementById("to-queues").href = queuesHref(paramsOf(choice));
  }

  function filterBy(text) {
    choose({ filter: text, page: 0 });
    if (isTooLong()) refresh();
  }

  function sortBy(sortKey) {
    const descending = sortKey === choice.sortKey ? !choice.descending : sortKey !== "name";
    choose({ sortKey, descending, page: 0 });
  }

  function drawRows() {
    const queues = chosenQueues(choice);
    choice.page = Math.max(0, Math.min(choice.page, Math.ceil(queues.length / ROWS) - 1));
    const first = choice.page * ROWS;
    const rows = queues.slice(first, first + ROWS);
    const range = `${format.count(first + 1)}–${format.count(first + rows.length)} of ${format.count(queues.length)}`;
    table.update(
      rows,
      choice.attention && !choice.filter ? "No queue needs attention." : "No queue matches.",
    );
    table.showSort(choice.sortKey, choice.descending);
    pager.update(rows.length && range, first > 0, first + ROWS < queues.length);
  }

  function draw() {
    const inTrouble = listing.queues.filter((queue) => queue.needsAttention).length;
    figures.hidden = !listing.queues.length && !listing.prefix;
    greeting.hidden = !figures.hidden;
    fill(summary, summarise(listing));
    fill(warnings, notices(listing));
    fill(troubled, format.count(inTrouble)).classList.toggle("bad", inTrouble > 0);
    activity.draw();
    drawRows();
  }

  const refresh = poll(async (answered) => {
    const prefix = isTooLong() ? choice.filter.trim() : "";
    if (listing && prefix !== listing.prefix) timeline.samples = [];
    const isFirst = !listing;
    listing = await readListing(listing, prefix, signal, answered);
    for (const queue of listing.queues) queue.needsAttention = needsAttention(queue);
    timeline.add(listing.sums, listing.pause);
    draw();
    return isFirst ? POLL_MS : listing.pause;
  }, signal);

  function show(params) {
    choose(choiceOf(params));
    if (listing) draw();
  }

  greeting.hidden = true;
  const heading = h("div.heading", h("h1", "Queues"), summary, h("div.actions", api.may("produce") && put));
  return { title: "Queues", element: h("div.stack", heading, warnings, greeting, figures), show };
}
