// The dialog that puts messages.

import * as api from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h, named, textInput } from "../lib/dom.js";
import { checkbox, durationInput, field, FieldError, fields, numberInput, textArea } from "../lib/form.js";
import { plural } from "../lib/format.js";
import { exists, queueField } from "./queue_field.js";

export const priorityField = (value) =>
  field(
    "Priority",
    numberInput({ name: "priority", min: -(2 ** 32), max: 2 ** 32, placeholder: "0", value }),
  );

function attributesOf(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const pairs = lines.map((line) => line.match(/^\s*([^:]*[^:\s])\s*:\s*(.*)/));
  if (pairs.includes(null))
    throw new FieldError("attribute", "Attributes needs a name, a colon and a value on each line");
  return pairs.map(([, name, value]) => `${name}:${value}`);
}

// Resolves to the words that report it.
async function put(name, place, { body, lines, attribute, delay, ttl, priority, group, dedupe_key }) {
  const params = {
    delay: delay.trim(),
    ttl: ttl.trim(),
    priority,
    group: group.trim(),
    attribute: attributesOf(attribute),
  };
  if (lines && dedupe_key)
    throw new FieldError("dedupe_key", "Dedupe key is for one message, not for many lines");
  if (lines) return `put ${plural((await api.putLines(name, body, params)).count, "message")} in ${place}`;
  const { id, duplicate } = await api.put(name, body, { ...params, dedupe_key: dedupe_key.trim() });
  return duplicate
    ? `put nothing in ${place}, as message ${id} had that dedupe key`
    : `put message ${id} in ${place}`;
}

// With no name, it asks for one.
export function askToPut(name, changed) {
  const target =
    !name && queueField("Queue", { name: "queue", required: true }, { ifMissing: "It will be created." });
  ask({
    title: "Put a message",
    verb: "Put",
    content: [
      name ? h("p", "Into ", named(name), ".") : target.element,
      field("Body", textArea({ name: "body", rows: 5 })),
      checkbox("lines", "Each line is a message"),
      fields(
        field("Delay", durationInput({ name: "delay", placeholder: "e.g. 30s" })),
        field("Expires after", durationInput({ name: "ttl", placeholder: "e.g. 2h" })),
        priorityField(),
      ),
      fields(
        field("Group", textInput({ name: "group" })),
        field("Dedupe key", textInput({ name: "dedupe_key" })),
      ),
      field("Attributes", textArea({ name: "attribute", rows: 2, placeholder: "name: value" })),
    ],
    async submit(values) {
      const queue = name ?? target.value();
      if (!queue) throw new FieldError("queue", "Queue is needed");
      const isNew = !name && !(await exists(queue));
      return put(queue, isNew ? `the new queue ${queue}` : queue, values).finally(changed);
    },
  });
}
