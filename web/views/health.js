// What is shown of a queue: its figures over the last readings, and what those say about its health.

import { badge } from "../lib/dom.js";
import { age } from "../lib/format.js";
import { extendWindow, perSecond, rise } from "../lib/rates.js";

const STALLED_MS = 60_000;
const BEHIND_MS = 600_000;
const FEWEST_FAILURES = 5;
export const SMALLEST_TREND = 10;
const AT_MAX_LEASED = "It has as many messages leased as max_leased allows.";

// Each queue's window. It outlasts the views, so a queue that is opened from the list has its rates at once.
export const windows = new Map();

const NO_COUNTS = { entered: 0, left: 0, delivered: 0, failed: 0, stored: 0, finished: 0 };

function countsOf({ puts, takes, leases, confirms, releases, removed, moved_in, moved_out, passed_on }) {
  const finished = takes + confirms + removed;
  return {
    entered: puts + moved_in + passed_on,
    left: finished + moved_out + passed_on,
    delivered: takes + leases + removed + moved_out,
    failed: releases,
    stored: puts,
    finished,
  };
}

// 1 if the backlog has grown through both halves of the window, -1 if it has shrunk, and 0 if the change is
// small, in itself or beside the traffic.
function directionOf(window) {
  const halfway = (window[0].at + window.at(-1).at) / 2;
  const [first, last] = [window[0].ready, window.at(-1).ready];
  const middle = window.findLast(({ at }) => at <= halfway).ready;
  const direction = Math.sign(last - first);
  const traffic = rise(window, "entered");
  const isLarge = traffic !== null && Math.abs(last - first) >= Math.max(SMALLEST_TREND, traffic / 20);
  const isSteady = Math.sign(middle - first) === direction && Math.sign(last - middle) === direction;
  return isLarge && isSteady ? direction : 0;
}

// Adds to the API's figures. `absentAt`, if given, is a time at which a queue not seen before did not exist.
export function measure(queue, pause, absentAt) {
  const sample = { at: performance.now(), ready: queue.ready, counts: countsOf(queue.counters) };
  const before = windows.get(queue.name) ?? (absentAt && [{ at: absentAt, ready: 0, counts: NO_COUNTS }]);
  const window = extendWindow(before || [], sample, pause);
  windows.set(queue.name, window);
  return Object.assign(queue, {
    window,
    in: perSecond(window, "entered"),
    out: perSecond(window, "left"),
    oldest: queue.ready ? queue.oldest_age_ms : null,
    direction: directionOf(window),
    holdsDead: queue.dead_from_others > 0,
  });
}

// Dead letters are meant to lie still, and a paused queue has its own mark.
const expectsDeliveries = ({ ready, paused, holdsDead }) => ready > 0 && !paused && !holdsDead;
const isStalled = (queue) =>
  expectsDeliveries(queue) &&
  !queue.rate &&
  queue.oldest > STALLED_MS &&
  rise(queue.window, "delivered") === 0;

function whyStalled({ capped, leased, waiters }) {
  if (capped) return AT_MAX_LEASED;
  if (waiters) return "Consumers are waiting, so its groups may be paused or at their caps.";
  return leased
    ? "Its consumers may be stuck on what they have leased."
    : "No consumer is asking for messages.";
}

// One with a tone needs attention.
const CONDITIONS = [
  {
    label: "paused",
    tone: "warn",
    applies: ({ paused }) => paused,
    explain: () => "It takes puts, and delivers nothing until it is resumed.",
  },
  {
    label: "full",
    tone: "bad",
    applies: ({ full }) => full,
    explain: () => "It is at max_items or max_size, so a put is refused or pushes an old message out.",
  },
  {
    label: "stalled",
    tone: "bad",
    applies: isStalled,
    explain: (queue) =>
      `A message has waited ${age(queue.oldest)}, and nothing goes out. ${whyStalled(queue)}`,
  },
  {
    label: "failing",
    tone: "bad",
    applies: ({ window }) => rise(window, "failed") >= Math.max(FEWEST_FAILURES, rise(window, "finished")),
    explain: () => "At least half of its recent deliveries came back unfinished.",
  },
  {
    label: "behind",
    tone: "warn",
    applies: (queue) => expectsDeliveries(queue) && queue.oldest > BEHIND_MS && !isStalled(queue),
    explain: ({ oldest }) => `A message has waited ${age(oldest)}.`,
  },
  {
    label: "growing",
    tone: "warn",
    applies: (queue) => expectsDeliveries(queue) && queue.direction > 0,
    explain: () => "Messages become ready faster than they go out.",
  },
  {
    label: "capped",
    applies: ({ capped, ready }) => capped && ready > 0,
    explain: () => AT_MAX_LEASED,
  },
  { label: "alias", applies: ({ alias }) => alias, explain: () => "It passes its puts on." },
  {
    label: "dead letters",
    applies: ({ holdsDead }) => holdsDead,
    explain: () => "It keeps other queues' dead letters.",
  },
];

export const conditionsOf = (queue) =>
  CONDITIONS.filter(({ applies }) => applies(queue)).map((each) => ({ ...each, why: each.explain(queue) }));

export const needsAttention = (queue) =>
  queue.dead > 0 || CONDITIONS.some(({ tone, applies }) => tone && applies(queue));

export const badges = (queue) => [
  conditionsOf(queue).map(({ label, tone, why }) => badge(label, tone, why)),
  queue.rate && badge(queue.rate, undefined, "The most deliveries that its rate allows."),
];
