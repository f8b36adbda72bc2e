// A tab of messages: the ready, delayed or leased ones, or the queue's dead letters, which lie in another
// queue.

import { amendAddress, queueHref } from "../lib/address.js";
import * as api from "../lib/api.js";
import { action, toast } from "../lib/dialog.js";
import { button, fill, h, named, queueLink, series } from "../lib/dom.js";
import { keepingFocus } from "../lib/focus.js";
import * as format from "../lib/format.js";
import { createList } from "../lib/list.js";
import { showMessage } from "./message.js";
import { columnsFor } from "./message_columns.js";
import { askToRedrive, askToSendBack } from "./redrive.js";
import { createRedriveTasks } from "./redrive_tasks.js";
import { askToFlush, askToRemove, askToRemoveDead } from "./removal.js";
import { createSearchBox, findById, findMessages, searchOf, searchParams } from "./search.js";

const ROWS = 25;
const STATES = ["ready", "delayed", "leased", "dead"];

// What Send all back, or Move all, would move.
function planForAll(queue, tab, rows) {
  const { name, ready, dead, sources } = queue;
  if (tab === "dead")
    return { from: queue.dead_letter_queue, source: name, total: dead, origins: [[name, dead]] };
  const origins = new Map(sources.map(({ name, dead }) => [name, dead]));
  // Messages that expired into this queue have sources too, but do not count as dead there.
  for (const { source } of rows) if (source && !origins.has(source)) origins.set(source, null);
  return { from: name, total: ready, origins: [...origins] };
}

export function createMessages({ queue, params, tab, changed, onSearch }, signal) {
  const isDead = tab === "dead";
  const holder = () => (isDead ? queue.dead_letter_queue : queue.name);
  const version = () =>
    JSON.stringify([holder(), queue[tab], isDead ? queue.counters.dead_lettered : queue.counters]);
  let search = searchOf(params);
  let versionRead, countRead;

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

  // Those for the selection are buttons of their own, so that none turns into Flush under the focus.
  const plan = () => planForAll(queue, tab, list.rows());
  const moveAll = button("", () => askToRedrive(plan(), changed));
  const dropAll = isDead
    ? button("Remove all", () => askToRemoveDead(queue, changed))
    : button("Flush", () => askToFlush(queue, changed));
  const moveSome = button("", () => askToSendBack(holder(), selected(), changed));
  const dropSome = button("", () => askToRemove(holder(), selected(), changed));
  const bulkActions = h("span.bulk");

  function drawButtons() {
    const chosen = selected();
    const mayMove = api.may("admin") && (isDead || tab === "ready");
    // Beside a search's results, "all" would seem to mean those.
    const offersAll = api.may("admin") && !search.text && queue[tab] > 0;
    const offered = chosen.length
      ? [mayMove && moveSome, dropSome]
      : offersAll && [mayMove && moveAll, dropAll];
    selectAll.checked = chosen.length > 0 && chosen.length === list.rows().length;
    fill(moveAll, plan().origins.length ? "Send all back" : "Move all");
    fill(moveSome, `${chosen.some(({ source }) => source) ? "Send back" : "Move"} ${chosen.length} selected`);
    fill(dropSome, `Remove ${chosen.length} selected`);
    keepingFocus(() => fill(bulkActions, offered));
  }

  async function read(after, life, showPart) {
    [versionRead, countRead] = [version(), queue[tab]];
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

  // A search, a selection or a full page of a longer list is left alone, or the rows of a busy queue could
  // not be read or picked.
  function isOutdated({ rows, next }) {
    const hasEnded = ({ until_at }) => until_at < api.serverNow();
    if (search.text || selected().length) return false;
    if (isDead && queue.dead < countRead) return true; // A redrive takes them from the top.
    return versionRead !== version() && (!next || queue[tab] <= ROWS || rows.every(hasEnded));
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
    bulkActions,
    place,
    list.pager,
  );
  return { element: h("div", toolbar, tasks.element, list.table), update, reload: list.reload };
}
