// A tab of messages: the ready, delayed or leased ones, or the queue's dead letters, which lie in another queue.

import { amendAddress, queueHref } from "../lib/address.js";
import * as api from "../lib/api.js";
import { action, toast } from "../lib/dialog.js";
import { button, clipped, fill, h, linkButton, named, queueLink, series } from "../lib/dom.js";
import { keepingFocus } from "../lib/focus.js";
import * as format from "../lib/format.js";
import { createList } from "../lib/list.js";
import { askToSendBack, showMessage } from "./message.js";
import { askToRedrive, createRedriveTasks } from "./redrive.js";
import { askToFlush, askToRemove, askToRemoveDead } from "./removal.js";
import { createSearchBox, findById, findMessages, searchOf, searchParams } from "./search.js";

const ROWS = 25;
const PREVIEW_CHARACTERS = 240;
const STATES = ["ready", "delayed", "leased", "dead"];

export function preview({ body }) {
  if (!body) return h("span.muted", body === "" ? "empty" : "binary");
  return h("code", body.slice(0, PREVIEW_CHARACTERS));
}

// Of a stack trace, the first and last lines say most.
function lastReason({ failures }) {
  const lines = failures?.at(-1).reason?.trim().split(/\r?\n/) ?? [];
  return (lines.length > 2 ? [lines[0], lines.at(-1)] : lines).join(" … ").slice(0, PREVIEW_CHARACTERS);
}

// The handlers are given an id, as a cell outlives the reading that made it.
function columnsFor(tab, selectAll, { open, remove, sendBack }) {
  const until = ({ until_at }) => format.countdown(until_at - api.serverNow());
  const waited = ({ put_at, ready_at }) =>
    format.age(api.serverNow() - (tab === "ready" ? (ready_at ?? put_at) : put_at));
  const died = ({ failures, ready_at }) => format.age(api.serverNow() - (failures?.at(-1).at ?? ready_at));
  const summary = (message) =>
    h(
      "div.message",
      { onclick: () => open(message.id) },
      preview(message),
      lastReason(message) && h("small.reason", clipped(lastReason(message))),
    );
  return [
    {
      title: selectAll,
      kind: "select",
      cell: ({ id }) => h("input", { type: "checkbox", value: id, "aria-label": `Select message ${id}` }),
    },
    { title: "Id", kind: "id", cell: ({ id }) => linkButton(String(id), () => open(id)) },
    { title: "Body", kind: "fill", cell: summary },
    tab !== "dead" && {
      title: "From",
      kind: "brief wide",
      optional: true,
      cell: ({ source }) => source && queueLink(source),
    },
    { title: "Group", kind: "brief wide", optional: true, cell: ({ group }) => clipped(group) },
    {
      title: "Priority",
      kind: "number wide",
      optional: true,
      cell: ({ priority }) => priority && String(priority),
    },
    { title: "Size", kind: "number wider", cell: ({ size }) => format.bytes(size) },
    { title: "Deliveries", kind: "number wide", cell: ({ deliveries }) => format.count(deliveries) },
    tab === "dead"
      ? { title: "Died", kind: "number", hint: "This long ago", cell: died }
      : { title: "Age", kind: tab === "ready" ? "number" : "number wide", cell: waited },
    tab === "delayed" && { title: "Due in", kind: "number", cell: until },
    tab === "leased" && { title: "Ends in", kind: "number", cell: until },
    {
      title: h("span.unseen", "Actions"),
      kind: "action wide",
      cell: ({ id, source }) => [
        source && api.may("admin") && linkButton("Send back", () => sendBack(id), `Send back message ${id}`),
        linkButton("Remove", () => remove(id), `Remove message ${id}`),
      ],
    },
  ].filter(Boolean);
}

// What Send all back, or Move all, would move.
function planForAll(queue, tab, rows) {
  const { name, ready, dead, sources } = queue;
  if (tab === "dead")
    return { from: queue.dead_letter_queue, source: name, total: dead, origins: [[name, dead]] };
  const origins = new Map(sources.filter(({ dead }) => dead).map(({ name, dead }) => [name, dead]));
  // Messages that expired into this queue have sources too, which no statistic counts.
  for (const { source } of rows) if (source && !origins.has(source)) origins.set(source, null);
  return { from: name, total: ready, origins: [...origins] };
}

export function createMessages({ queue, params, tab, changed, onSearch }, signal) {
  const isDead = tab === "dead";
  const holder = () => (isDead ? queue.dead_letter_queue : queue.name);
  const version = () => JSON.stringify([holder(), queue[tab], queue.counters]);
  let search = searchOf(params);
  let versionRead;

  const withId = (id) => list.rows().find((message) => message.id === id);
  const boxes = () => [...list.table.querySelectorAll("tbody [type=checkbox]")];
  const selected = () =>
    boxes()
      .filter((box) => box.checked)
      .map((box) => withId(Number(box.value)));
  const selectAll = h("input", {
    type: "checkbox",
    "aria-label": "Select every message on this page",
    onclick: () => boxes().forEach((box) => (box.checked = selectAll.checked)),
  });
  const columns = columnsFor(tab, selectAll, {
    open: (id) => showMessage(holder(), withId(id), changed),
    remove: (id) => askToRemove(holder(), [withId(id)], changed),
    sendBack: (id) => askToSendBack(holder(), [withId(id)], changed),
  });
  const list = createList(
    { label: "Messages", columns, key: ({ id }) => id, read, whenEmpty, describe, onDraw: drawButtons },
    signal,
  );
  const tasks = createRedriveTasks(isDead && queue.name, changed);
  const place = h("span.muted");

  // Each acts on the selection, or without one on the whole tab.
  const move = button("", () =>
    selected().length
      ? askToSendBack(holder(), selected(), changed)
      : askToRedrive(planForAll(queue, tab, list.rows()), changed),
  );
  const drop = button("", () =>
    selected().length
      ? askToRemove(holder(), selected(), changed)
      : (isDead ? askToRemoveDead : askToFlush)(queue, changed),
  );

  function drawButtons() {
    const chosen = selected();
    const goesBack = chosen.length
      ? chosen.some(({ source }) => source)
      : planForAll(queue, tab, list.rows()).origins.length;
    const some = `${chosen.length} selected`;
    // Beside a search's results, "all" would seem to mean those.
    const offersAll = api.may("admin") && !search.text && queue[tab] > 0;
    selectAll.checked = chosen.length > 0 && chosen.length === list.rows().length;
    fill(
      move,
      chosen.length ? `${goesBack ? "Send back" : "Move"} ${some}` : goesBack ? "Send all back" : "Move all",
    );
    fill(drop, chosen.length ? `Remove ${some}` : isDead ? "Remove all" : "Flush");
    keepingFocus(() => {
      move.hidden = !(isDead || tab === "ready") || !(chosen.length ? api.may("admin") : offersAll);
      drop.hidden = !chosen.length && !offersAll;
    });
  }

  async function read(after, life, showPart) {
    versionRead = version();
    if (isDead && !queue.dead) return { rows: [] };
    const filters = { ...(isDead ? { source: queue.name } : { state: tab }), [search.by]: search.text };
    return findMessages(holder(), filters, {
      after,
      most: ROWS,
      signal: life,
      showPart: search.text ? showPart : null,
    });
  }

  function whenEmpty(refusal) {
    const dead = [`${format.plural(queue.dead, "dead letter")} in `, named(queue.dead_letter_queue ?? "")];
    if (refusal)
      return isDead ? ["Your token may not read the ", dead, "."] : "Your token may not read messages.";
    if (search.text) {
      const others = STATES.filter((state) => state !== tab && queue[state]);
      const link = (state) =>
        h("a", { href: queueHref(queue.name, { tab: state, ...searchParams(search) }) }, state);
      return [
        `No ${tab} message matches.`,
        others.length && [" Search the ", series(others.map(link)), " ones."],
      ];
    }
    if (queue[tab])
      return versionRead === version() && isDead ? ["Its ", dead, " were not found there."] : "Looking…";
    if (!isDead) return `No ${tab} messages.`;
    return [
      "No dead letters.",
      !queue.settings.max_deliveries && " Set max_deliveries to set aside messages that fail too often.",
    ];
  }

  function describe({ rows, next }) {
    if (search.text) return `${format.count(rows.length)}${next ? "+" : ""} found`;
    return rows.length && rows.length < queue[tab] && `${rows.length} of ${format.count(queue[tab])}`;
  }

  // A full page of a longer list is left alone, or the rows of a busy queue could not be read or picked.
  function isOutdated({ rows, next }) {
    const hasEnded = ({ until_at }) => until_at < api.serverNow();
    return !search.text && versionRead !== version() && (!next || queue[tab] <= ROWS || rows.every(hasEnded));
  }

  const goToId = action(async (id) => {
    if (!/^-?\d{1,16}$/.test(id)) return toast("an id is a whole number", { failed: true });
    const found = await findById(queue, id, signal);
    if (signal.aborted) return;
    if (found) showMessage(...found, changed);
    else toast(`no message of ${queue.name}, alive or dead, has the id ${id}`, { failed: true });
  });

  function searchFor(wanted) {
    if (wanted.by === "id" && wanted.text) return goToId(wanted.text);
    search = searchOf(searchParams(wanted));
    amendAddress(searchParams(search));
    onSearch(search);
    list.restart();
  }

  function update(latest) {
    queue = latest;
    fill(place, isDead && queue.dead && ["Kept in ", queueLink(holder())]);
    list.tick(isOutdated);
    if (tab === "ready" || (isDead && queue.counters.dead_lettered + queue.dead)) tasks.update(holder());
  }

  if (search.by === "id") search = searchOf({});
  if (params.id) goToId(params.id);
  list.table.addEventListener("change", drawButtons);
  const toolbar = h(
    "div.toolbar",
    createSearchBox(search, searchFor),
    button("Refresh", list.reload, { "data-key": "r" }),
    move,
    drop,
    place,
    list.pager,
  );
  return { element: h("div", toolbar, tasks.element, list.table), update, reload: list.reload };
}
