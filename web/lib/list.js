// A table whose rows come from the server a page at a time, by a cursor that the address keeps. A page is a
// snapshot: it is read again when asked, after a failure that may pass, or when its owner finds it outdated.

import { amendAddress, readAddress } from "./address.js";
import { clock, sentence } from "./format.js";
import { createPager, createTable } from "./table.js";

// After a reading, the list rests for this many times as long before it reads again unasked.
const REST_FACTOR = 10;

// read(cursor, signal, showPart) resolves to {rows, next}, and may show the rows that it has found so far.
// whenEmpty(error) says why there are none. describe(page), if given, goes before the page's time.
export function createList({ read, whenEmpty, describe, onDraw, ...tableOptions }, signal) {
  const { after } = readAddress().params;
  // The cursors of the pages up to this one. A link from elsewhere has only the last.
  let starts = after ? (history.state?.starts ?? [null, after]) : [null];
  let page = { rows: [] };
  let reading = null;
  let restUntil = 0;

  const table = createTable(tableOptions);
  const pager = createPager((step) => {
    if (!page.isLoading) goTo(step < 0 ? starts.slice(0, -1) : [...starts, page.next]);
  });

  function draw() {
    const { rows, next, error, isLoading, at } = page;
    const why = isLoading
      ? "Looking…"
      : error && error.status !== 403
        ? sentence(error.message)
        : whenEmpty(error);
    table.update(rows, why);
    const summary = [describe?.(page), at && `as of ${clock(at)}`].filter(Boolean).join(", ");
    pager.update(isLoading ? "Looking…" : summary, starts.length > 1, Boolean(next));
    onDraw?.(page);
  }

  function show(shown) {
    page = shown;
    draw();
  }

  async function reload() {
    reading?.abort();
    const mine = (reading = new AbortController());
    const life = AbortSignal.any([signal, mine.signal]);
    const began = performance.now();
    const showPart = (rows) => life.aborted || show({ rows, isLoading: true });
    const found = await read(starts.at(-1), life, showPart).catch((error) => ({ rows: [], error }));
    if (life.aborted) return;
    reading = null;
    restUntil = found.error ? 0 : performance.now() + REST_FACTOR * (performance.now() - began);
    if (!found.rows.length && !found.error && starts.length > 1) return goTo(starts.slice(0, -1));
    show({ ...found, at: found.error ? null : Date.now() });
  }

  function goTo(cursors) {
    starts = cursors;
    amendAddress({ after: starts.at(-1) }, { starts });
    show({ ...page, isLoading: true });
    return reload();
  }

  // For each reading of the queue. Ages and countdowns move on even if nothing is read.
  function tick(isOutdated) {
    draw();
    const isDue = page.error ? page.error.mayPass : isOutdated(page);
    if (isDue && !reading && performance.now() >= restUntil) reload();
  }

  function restart() {
    page = { rows: [] };
    return goTo([null]);
  }

  page.isLoading = true;
  queueMicrotask(reload); // Once its owner has been built.
  return { table: table.element, pager: pager.element, rows: () => page.rows, reload, restart, tick };
}
