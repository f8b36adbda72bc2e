// A queue's groups, the deepest first, with the rules that some have of their own.

import { queueHref } from "../lib/address.js";
import * as api from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { badge, button, clipped, fill, h, linkButton, named, textInput } from "../lib/dom.js";
import { checkbox, field, FieldError, fields, numberInput } from "../lib/form.js";
import * as format from "../lib/format.js";
import { createList } from "../lib/list.js";
import { actionsColumn } from "../lib/table.js";
import { askToFlushGroup } from "./removal.js";

const ROWS = 50;
const LONGEST_FOLLOWED = 100_000;

// With no group, it asks for one, and leaves alone whatever rule is not filled in.
function askForRules({ name: queue, settings }, group, changed) {
  const rate = textInput({
    name: "rate",
    value: group?.rate ?? "",
    placeholder: settings.group_rate || "none",
  });
  const cap = numberInput({
    name: "concurrency",
    min: 0,
    max: 2 ** 31 - 1,
    value: group?.concurrency ?? "",
    placeholder: settings.group_concurrency,
  });
  ask({
    title: "Rules of a group",
    verb: "Save",
    content: [
      group
        ? h("p", "For ", named(group.name), ". An empty field follows the queue's setting.")
        : field("Group", textInput({ name: "group", required: true })),
      fields(field("Rate", rate, "Such as 5/s, or none."), field("Most leased", cap, "0 is no limit.")),
      checkbox("paused", "Paused", group?.paused),
    ],
    async submit(values) {
      const name = group?.name ?? values.group.trim();
      if (!name) throw new FieldError("group", "Group is needed");
      const unset = group ? null : undefined;
      await api.setGroup(queue, name, {
        rate: values.rate.trim() || unset,
        concurrency: values.concurrency ? Number(values.concurrency) : unset,
        paused: values.paused ? true : unset,
      });
      changed();
      return `saved the rules of ${name}`;
    },
  });
}

export function createGroups({ queue, changed }, signal) {
  const withName = (name) => list.rows().find((group) => group.name === name);
  const capOf = (group) => group.concurrency ?? queue.settings.group_concurrency;
  const rule = (own, inherited) => (own === null ? h("span.nil", inherited) : h("b", own));
  const nameCell = (group) =>
    h(
      "div",
      h("a.name", { href: queueHref(queue.name, { by: "group", search: group.name }) }, clipped(group.name)),
      group.paused && badge("paused", "warn"),
      group.ready && group.capped && badge("capped"),
    );
  const limit = (cap) => (cap ? format.count(cap) : "none");
  // No cap applies to a tenant's messages, not even the group's own.
  const isTenant = (group) => group.tenant_messages === group.ready + group.delayed + group.leased;
  const capCell = (group) =>
    isTenant(group)
      ? h("span.nil", "none (tenant)")
      : rule(group.concurrency === null ? null : limit(group.concurrency), limit(capOf(group)));
  const actions = ({ name }) => [
    linkButton("Rules", () => askForRules(queue, withName(name), changed), `Rules of ${name}`),
    linkButton("Flush", () => askToFlushGroup(queue.name, withName(name), changed), `Flush ${name}`),
  ];
  const columns = [
    { title: "Group", kind: "fill", cell: nameCell },
    { title: "Ready", kind: "number", cell: ({ ready }) => format.count(ready) },
    { title: "Delayed", kind: "number wide", cell: ({ delayed }) => format.count(delayed) },
    { title: "Leased", kind: "number wide", cell: ({ leased }) => format.count(leased) },
    {
      title: "Oldest",
      kind: "number wide",
      cell: ({ ready, oldest_age_ms }) => format.age(ready ? oldest_age_ms : null),
    },
    {
      title: "Rate",
      kind: "number wide",
      cell: ({ rate }) => rule(rate, queue.settings.group_rate || "none"),
    },
    { title: "Most leased", kind: "number wide", cell: capCell },
    api.may("admin") && actionsColumn(actions),
  ].filter(Boolean);

  const note = h("span.muted");
  async function read(cursor) {
    const readPage = (own_rules) => api.groups(queue.name, { cursor, limit: ROWS, own_rules });
    const page = await readPage(false).catch((error) => {
      if (error.status !== 413) throw error;
      fill(note, "There are too many groups to list. These have rules of their own.");
      return readPage(true);
    });
    return { rows: page.groups, next: page.cursor };
  }

  const whenEmpty = (refusal) =>
    refusal ? "Your token may not list groups." : "No message here has a group.";
  const list = createList({ label: "Groups", columns, key: ({ name }) => name, read, whenEmpty }, signal);
  const toolbar = h(
    "div.toolbar",
    button("Refresh", list.reload, { "data-key": "r" }),
    api.may("admin") && button("Set a group's rules", () => askForRules(queue, null, changed)),
    note,
    list.pager,
  );

  // A listing reads the queue's whole index, so a long queue's is not repeated unasked.
  function update(latest) {
    queue = latest;
    list.tick(() => queue.ready + queue.delayed + queue.leased <= LONGEST_FOLLOWED);
  }

  return { element: h("div", toolbar, list.table), update, reload: list.reload };
}
