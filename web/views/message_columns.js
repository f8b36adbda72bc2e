// The columns of a list of messages.

import * as api from "../lib/api.js";
import { clipped, h, linkButton, queueLink } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { actionsColumn } from "../lib/table.js";

const PREVIEW_CHARACTERS = 240;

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
export function columnsFor(tab, selectAll, { open, remove, sendBack }) {
  const until = ({ until_at }) => format.countdown(until_at - api.serverNow());
  const waited = ({ put_at, ready_at = put_at }) =>
    format.age(api.serverNow() - (tab === "ready" ? ready_at : put_at));
  const died = ({ failures, put_at, ready_at = put_at }) =>
    format.age(api.serverNow() - (failures?.at(-1).at ?? ready_at));
  const summary = (message) =>
    h(
      "div.message",
      { onclick: () => open(message.id) },
      preview(message),
      lastReason(message) && h("small.reason", clipped(lastReason(message))),
    );
  const actions = ({ id, source }) => [
    source && api.may("admin") && linkButton("Send back", () => sendBack(id), `Send back message ${id}`),
    linkButton("Remove", () => remove(id), `Remove message ${id}`),
  ];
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
    actionsColumn(actions, { kind: "action wide" }),
  ].filter(Boolean);
}
