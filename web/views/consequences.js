// What a change of settings would do to messages, in words and numbers, so that it can be asked about first.
//
// Each rule is given the queue, and the settings in effect before and after. It returns a paragraph's
// content, or nothing if it has no warning.

import * as api from "../lib/api.js";
import { named, series } from "../lib/dom.js";
import { bytes, count, exactDuration, plural } from "../lib/format.js";
import { exists } from "./queue_field.js";

const MOST_SUBSCRIBERS_COUNTED = 20;

// 0 is no limit.
const tightens = (key, before, after) => after[key] > 0 && (!before[key] || after[key] < before[key]);
const waitingIn = ({ ready, delayed }) => ready + delayed;

export const expiresMore = (before, after) =>
  tightens("max_age", before, after) ||
  (after.max_age > 0 && after.move_expired_to !== before.move_expired_to);

async function expiry(queue, before, after) {
  if (!expiresMore(before, after)) return null;
  const age = exactDuration(after.max_age);
  const older = async (name) => (await api.count(name, { older_than: age })).count;
  const fate = after.move_expired_to
    ? ["moves them to ", named(after.move_expired_to)]
    : "drops them for good";
  const subscribers = queue.feeds && !queue.alias ? queue.feeds.split(",") : [];
  const share = async (name, i) => {
    const number = i < MOST_SUBSCRIBERS_COUNTED ? await older(name).catch(() => null) : null;
    return [named(name), number !== null && ` (${count(number)} that old)`];
  };
  const shares = await Promise.all(subscribers.map(share));
  return [
    `${count(await older(queue.name))} of the ${plural(waitingIn(queue), "message")} waiting in `,
    [named(queue.name), ` are older than ${age}. This `, fate, ", and others as they reach that age."],
    shares.length && [
      " Its subscribers follow, unless they set their own: ",
      series(shares, MOST_SUBSCRIBERS_COUNTED),
      ".",
    ],
  ];
}

async function exhaustion({ name }, before, after) {
  if (!tightens("max_deliveries", before, after)) return null;
  const { count: spent } = await api.count(name, { min_deliveries: after.max_deliveries });
  // Only the server knows the name that it would make up.
  const target = after.dead_letter_queue ? named(after.dead_letter_queue) : "its dead-letter queue";
  return (
    spent && [
      `This moves ${plural(spent, "waiting message")} with no tries left from `,
      named(name),
      " to ",
      target,
      ".",
    ]
  );
}

function discards(queue, before, after) {
  const isNew =
    !before.discard_old_when_full || ["max_items", "max_size"].some((key) => tightens(key, before, after));
  if (!after.discard_old_when_full || !isNew) return null;
  const items = after.max_items ? Math.min(waitingIn(queue) + 1 - after.max_items, queue.ready) : 0;
  const size = after.max_size ? queue.ready_bytes - after.max_size : 0;
  const excess = [items > 0 && plural(items, "message"), size > 0 && `${bytes(size)} of messages`].filter(
    Boolean,
  );
  return (
    excess.length && [
      `The next put drops the oldest ${excess.join(", or ")} from `,
      named(queue.name),
      " for good.",
    ]
  );
}

function selfDeletion(_, before, after) {
  const idle = exactDuration(after.max_queue_age);
  return (
    tightens("max_queue_age", before, after) &&
    `The queue is deleted once it has been empty and unused for ${idle}.`
  );
}

const isUndeliverable = ({ delay, max_age }) => max_age > 0 && delay >= max_age;
const refusals = (_, before, after) =>
  isUndeliverable(after) &&
  !isUndeliverable(before) &&
  "Puts are refused, as their delay would outlast max_age.";

const lostJournal = (_, before, after) =>
  before.journal && !after.journal && "New messages stay in memory only, and are lost when the server stops.";

const aliasing = (queue, before, after) =>
  after.alias_for &&
  !before.alias_for &&
  `An alias delivers nothing, so consumers cannot reach the ${plural(waitingIn(queue), "message")} waiting here.`;

const fanoutOnly = ({ feeds }, before, after) =>
  after.fanout_only &&
  !before.fanout_only &&
  !feeds &&
  "It has no subscriber, so every new message is dropped.";

// A paragraph for each queue that the change names, and that is known not to exist.
async function creations(before, after) {
  const names = ["dead_letter_queue", "move_expired_to", "subscribe_to", "alias_for"]
    .filter((key) => after[key] && after[key] !== before[key])
    .flatMap((key) => (key === "alias_for" ? after[key].split(",") : after[key]));
  const found = await Promise.all(names.map((name) => exists(name).catch(() => true)));
  const missing = names.filter((_, i) => !found[i]);
  return missing.map((name) => ["There is no queue named ", named(name), ". It will be created."]);
}

const RULES = [expiry, exhaustion, discards, selfDeletion, refusals, lostJournal, aliasing, fanoutOnly];

export async function consequencesOf(queue, before, after) {
  const warnings = await Promise.all(RULES.map((rule) => rule(queue, before, after)));
  return [...warnings.filter(Boolean), ...(await creations(before, after))];
}
