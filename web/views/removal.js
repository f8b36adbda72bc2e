// The dialogs that destroy messages. Each says how many before it acts, and how many it did afterwards. It
// calls `changed` once the server may have changed something.

import * as api from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h, named, series } from "../lib/dom.js";
import { checkbox } from "../lib/form.js";
import { count, messages, plural } from "../lib/format.js";

const PREVIEW_CHARACTERS = 200;

const waiting = ({ ready, delayed }) => `${count(ready)} ready and ${plural(delayed, "delayed message")}`;

export function askToRemove(name, chosen, changed) {
  const [{ id, body }] = chosen;
  const isOne = chosen.length === 1;
  const workers = chosen.some(({ state }) => state === "leased");
  ask({
    title: `Remove ${isOne ? `message ${id}` : messages(chosen.length)}?`,
    verb: "Remove",
    dangerous: true,
    content: [
      h("p", `This drops ${messages(chosen.length)} from `, named(name), " for good."),
      workers && h("p", "A consumer that has one leased is not told, and will fail to confirm it."),
      isOne && body && h("pre.body", body.slice(0, PREVIEW_CHARACTERS)),
    ],
    async submit() {
      let removed = 0;
      try {
        for (const { id } of chosen) removed += await api.remove(name, id).then(() => 1, api.ifMissing);
      } catch (error) {
        throw new Error(
          `removed ${removed} of ${messages(chosen.length)}, and then stopped: ${error.message}`,
        );
      } finally {
        changed();
      }
      const gone = chosen.length - removed;
      return `removed ${messages(removed)} from ${name}${gone ? `; ${gone} had already gone` : ""}`;
    },
  });
}

function askToDrop({ title, verb, name, what, leased, params, note }, changed) {
  ask({
    title,
    verb,
    dangerous: true,
    content: [
      h(
        "p",
        "This drops ",
        what,
        " from ",
        named(name),
        " for good, with any that arrive before you confirm.",
      ),
      note && h("p", note),
      leased && checkbox("leased", `Drop the ${plural(leased, "leased message")} too`),
    ],
    async submit(values) {
      const reply = await api.flush(name, { ...params, ...values }).finally(changed);
      return `dropped ${messages(reply.count)} from ${name}`;
    },
  });
}

export function askToFlush(queue, changed) {
  const { name, leased, dead } = queue;
  const note = dead && `Its ${plural(dead, "dead letter")} will be kept.`;
  askToDrop({ title: "Flush this queue?", verb: "Flush", name, what: waiting(queue), leased, note }, changed);
}

export function askToFlushGroup(name, group, changed) {
  const what = [`${waiting(group)} of the group `, named(group.name)];
  const params = { group: group.name };
  askToDrop({ title: "Flush this group?", verb: "Flush", name, what, leased: group.leased, params }, changed);
}

export function askToRemoveDead({ name: source, dead, dead_letter_queue: name }, changed) {
  const what = [`${plural(dead, "dead letter")} of `, named(source)];
  const note = "Live messages, and other queues' dead letters, will be kept.";
  askToDrop(
    { title: "Remove all dead letters?", verb: "Remove", name, what, note, params: { source } },
    changed,
  );
}

export async function askToDelete(name) {
  const [queue, sources] = await Promise.all([api.queue(name), api.sourcesOf(name)]);
  const { ready, delayed, leased, dead, schedules, feeds } = queue;
  const losses = [
    `${messages(ready + delayed + leased)} (${count(ready)} ready, ${count(delayed)} delayed, ${count(leased)} leased)`,
    schedules && plural(schedules, "schedule"),
    "the settings made through an API",
  ];
  const senders = sources.map((source) => [named(source.name), ` (${count(source.dead)})`]);
  ask({
    title: "Delete this queue?",
    verb: "Delete",
    dangerous: true,
    content: [
      h("p", "This deletes ", named(name), " for good, with ", series(losses.filter(Boolean)), "."),
      senders.length &&
        h(
          "p",
          "It keeps the dead letters of ",
          series(senders),
          ". Those go with it, and the next dead letter creates it again.",
        ),
      dead && h("p", `Its ${plural(dead, "dead letter")} will stay in `, named(queue.dead_letter_queue), "."),
      feeds && h("p", "It passes its puts to ", series(feeds.split(",").map(named)), "."),
      queue.in_settings_file && h("p", "The settings file names it, so it will stay in the list, empty."),
    ],
    async submit() {
      // The reply counts only the ready messages.
      const last = await api.queue(name);
      const reply = await api.deleteQueue(name);
      location.hash = document.getElementById("to-queues").hash;
      return `deleted ${name} and its ${messages(reply.count + last.delayed + last.leased)}`;
    },
  });
}
