// One message, opened: all that is known of it, and what can be done to it alone.

import { amendAddress, readAddress } from "../lib/address.js";
import * as api from "../lib/api.js";
import { ask, inform } from "../lib/dialog.js";
import { button, facts, h, named, queueLink } from "../lib/dom.js";
import { checkbox } from "../lib/form.js";
import * as format from "../lib/format.js";
import { priorityField } from "./put.js";
import { askToSendBack } from "./redrive.js";
import { askToRemove } from "./removal.js";

const SHOWN_CHARACTERS = 65_536;
const SHOWN_BYTES = 4096;

export const sizeOf = ({ body, body_base64 }) =>
  body === undefined ? atob(body_base64).length : new Blob([body]).size;

function bytesOf({ body, body_base64 }) {
  if (body !== undefined) return new TextEncoder().encode(body);
  return Uint8Array.from(atob(body_base64), (byte) => byte.charCodeAt(0));
}

function download(message) {
  const href = URL.createObjectURL(new Blob([bytesOf(message)], { type: "application/octet-stream" }));
  h("a", { href, download: `message-${message.id}.bin` }).click();
  URL.revokeObjectURL(href);
}

function attributeText(attribute) {
  if (typeof attribute === "string") return attribute;
  return attribute.value ?? `${attribute.value_base64} (base64)`;
}

function askToReschedule(name, { id, state, priority = 0 }, changed) {
  ask({
    title: `Change message ${id}`,
    verb: "Save",
    content: [
      h("p", "It keeps its id in ", named(name), ". The highest priority is delivered first."),
      priorityField(priority),
      state === "delayed" && checkbox("now", "Make it ready now"),
    ],
    async submit(values) {
      const changes = { priority: Number(values.priority), delay_ms: values.now && 0 };
      await api.reschedule(name, id, changes).finally(changed);
      return `message ${id} ${values.now ? "is ready, and " : ""}has priority ${changes.priority}`;
    },
  });
}

function describeBody(message) {
  const { body } = message;
  const isText = body !== undefined;
  const shown = isText
    ? body.slice(0, SHOWN_CHARACTERS)
    : format.hexDump(bytesOf(message).subarray(0, SHOWN_BYTES));
  const isCut = isText ? body.length > SHOWN_CHARACTERS : sizeOf(message) > SHOWN_BYTES;
  return [
    h("h3", isCut ? "The start of the body" : "Body"),
    h(isText ? "pre.body" : "pre.body.hex", { tabindex: 0 }, shown),
  ];
}

// A reason that came more than once is shown once, with each of its times.
function describeFailures(failures) {
  const byReason = Map.groupBy(failures.toReversed(), ({ reason }) => reason);
  return [...byReason].map(([reason, alike]) =>
    h(
      "div.failure",
      h("small", alike.map(({ at }) => format.date(at)).join(" · ")),
      reason ? h("pre.body", reason) : h("p.muted", "No reason was given."),
    ),
  );
}

// `name` is the queue that it lies in. The address names it for as long as it is open.
export function showMessage(name, message, changed) {
  const { id, state, source, failures = [] } = message;
  const attributes = Object.entries(message.attributes ?? {});
  const buttons = (close) => {
    const leadingTo = (text, next) =>
      button(text, () => {
        close();
        next();
      });
    return [
      leadingTo("Remove", () => askToRemove(name, [message], changed)),
      state !== "leased" && leadingTo("Change", () => askToReschedule(name, message, changed)),
      source && api.may("admin") && leadingTo("Send back", () => askToSendBack(name, [message], changed)),
      button("Download", () => download(message)),
    ];
  };
  amendAddress({ id });
  inform({
    title: `Message ${id}`,
    large: true,
    content: [
      facts([
        ["In", [queueLink(name), `, ${state}`]],
        ["Came from", source && queueLink(source)],
        ["First id", message.first_id && String(message.first_id)],
        ["Size", format.bytes(sizeOf(message))],
        ["Deliveries", format.count(message.deliveries)],
        ["Priority", message.priority && String(message.priority)],
        [message.tenant ? "Tenant" : "Group", message.group],
        ["Dedupe key", message.dedupe_key],
        ["Put", format.date(message.put_at)],
        ["First delivered", format.date(message.first_delivered_at)],
        [state === "leased" ? "Lease ends" : "Due", format.date(message.until_at)],
        ["Expires", format.date(message.expires_at)],
      ]),
      failures.length && [h("h3", "Failures, the latest first"), describeFailures(failures)],
      attributes.length && [
        h("h3", "Attributes"),
        facts(attributes.map(([key, value]) => [key, h("code", attributeText(value))])),
      ],
      describeBody(message),
    ],
    buttons,
    onClose: () => readAddress().params.id === String(id) && amendAddress({ id: null }),
  });
}
