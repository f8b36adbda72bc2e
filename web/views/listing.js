// Reads every queue, in pages, so that the store is never held for long, and less often the more there are.

import * as api from "../lib/api.js";
import { POLL_MS } from "../lib/poll.js";
import { extendWindow, perSecond } from "../lib/rates.js";
import { FIGURES } from "./activity.js";
import { measure, windows } from "./health.js";

const QUEUES_A_REQUEST = 1000;
const PAUSE_MS_A_QUEUE = 0.5;
export const MOST_LISTED = 50_000;

const byName = new Intl.Collator("en", { numeric: true }).compare;
const total = (values) => values.reduce((sum, value) => sum + value, 0);

// A dead letter counts as dead in its source, and so not also as ready, or as old, where it lies.
function addUp(queues) {
  const deadIn = new Map();
  for (const { dead, dead_letter_queue } of queues)
    if (dead) deadIn.set(dead_letter_queue, dead + (deadIn.get(dead_letter_queue) ?? 0));
  const sums = Object.fromEntries(FIGURES.map(({ key }) => [key, total(queues.map((queue) => queue[key]))]));
  sums.ready -= total(queues.map(({ name, ready }) => Math.min(deadIn.get(name) ?? 0, ready)));
  const waiting = queues.filter(({ ready, holdsDead }) => ready && !holdsDead);
  sums.oldest = waiting.length ? waiting.reduce((most, { oldest }) => Math.max(most, oldest), 0) : null;
  return sums;
}

// A message that passes through several queues counts once. The server's own totals also cover queues that
// come and go between readings.
function traffic(queues, window) {
  const rate = (key) => {
    const rates = (window ? [window] : queues.map((queue) => queue.window)).map((each) =>
      perSecond(each, key),
    );
    return rates.some((each) => each !== null) ? total(rates) : null;
  };
  return { in: rate("stored"), out: rate("finished") };
}

// Reads the queues whose names have the prefix. `totals` is missing for a token with patterns.
export async function readListing(previous, prefix, signal, answered) {
  const began = performance.now();
  const absentAt = previous?.prefix === prefix && !previous.cut && previous.began;
  const found = new Map();
  let cursor, totals;
  do {
    const page = await api.listQueues({ prefix, cursor, limit: QUEUES_A_REQUEST });
    signal.throwIfAborted();
    answered();
    for (const queue of page.queues)
      found.set(queue.name, measure(queue, previous?.pause ?? POLL_MS, absentAt));
    totals ??= page.totals;
    cursor = page.cursor;
  } while (cursor && found.size < MOST_LISTED);
  for (const name of windows.keys()) if (!found.has(name)) windows.delete(name);

  // Those in the previous listing keep their order, which makes sorting them again cheap.
  const names = new Set([...(previous?.queues.map(({ name }) => name) ?? []), ...found.keys()]);
  const queues = [...names]
    .filter((name) => found.has(name))
    .sort(byName)
    .map((name) => found.get(name));
  const pause = POLL_MS + PAUSE_MS_A_QUEUE * queues.length;
  const counts = totals && { stored: totals.stored, finished: totals.finished };
  const window = counts && extendWindow(previous?.window, { at: began, counts }, pause);
  const sums = { ...addUp(queues), ...traffic(queues, window) };
  return { queues, sums, totals, window, prefix, began, pause, cut: Boolean(cursor) };
}
