// A queue's schedules: what each puts, when it last did, and when it next will.

import * as api from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { button, clipped, h, linkButton, named, textInput } from "../lib/dom.js";
import { checkbox, durationInput, field, FieldError, fields, isEdited, textArea } from "../lib/form.js";
import * as format from "../lib/format.js";
import { createList } from "../lib/list.js";
import { actionsColumn } from "../lib/table.js";
import { preview } from "./message_columns.js";

const ROWS = 50;

const timing = ({ every, cron, time_zone }) => (every ? `every ${every}` : `${cron} (${time_zone})`);

// Setting a schedule replaces it, so the members that this dialog does not show are sent back as they were.
function askToSet(queue, schedule, changed) {
  const { name, last_at, last_id, next_at, error, ...spec } = schedule ?? { body: "" };
  const body = spec.body !== undefined && textArea({ name: "body", rows: 4 }, spec.body);
  ask({
    title: name ? "Edit a schedule" : "Add a schedule",
    verb: "Save",
    content: [
      name
        ? h("p", named(name), " puts into ", named(queue), ".")
        : field("Name", textInput({ name: "name", required: true })),
      fields(
        field("Cron", textInput({ name: "cron", value: spec.cron, placeholder: "e.g. 0 3 * * *" })),
        field("Time zone", textInput({ name: "time_zone", value: spec.time_zone, placeholder: "UTC" })),
        field("Or every", durationInput({ name: "every", value: spec.every, placeholder: "e.g. 90s" })),
      ),
      body ? field("Body", body) : h("p.muted", "Its body is binary, and stays as it is."),
      checkbox(
        "skip_if_pending",
        "Skip a tick while the last one's message is still here",
        spec.skip_if_pending,
      ),
    ],
    async submit(values) {
      const [cron, zone, every] = [values.cron, values.time_zone, values.every].map(
        (text) => text.trim() || undefined,
      );
      if (!cron === !every) throw new FieldError("cron", "Cron or a period is needed, but not both");
      const target = name ?? values.name.trim();
      if (!name && (await api.schedule(queue, target).catch(api.ifMissing)))
        throw new FieldError("name", "Name is taken by another schedule");
      if (body && isEdited(body)) spec.body = body.value;
      const edited = {
        cron,
        every,
        time_zone: cron && zone,
        skip_if_pending: Boolean(values.skip_if_pending),
      };
      const reply = await api.setSchedule(queue, target, { ...spec, ...edited }).finally(changed);
      return `saved ${target}, which next puts at ${format.date(reply.next_at)}`;
    },
  });
}

function askToDelete(queue, schedule, changed) {
  ask({
    title: "Delete this schedule?",
    verb: "Delete",
    dangerous: true,
    content: h(
      "p",
      named(schedule.name),
      ` (${timing(schedule)}) will put no more into `,
      named(queue),
      ". What it has put stays.",
    ),
    async submit() {
      await api.deleteSchedule(queue, schedule.name).finally(changed);
      return `deleted the schedule ${schedule.name}`;
    },
  });
}

export function createSchedules({ queue: { name: queue }, changed }, signal) {
  const withName = (name) => list.rows().find((schedule) => schedule.name === name);
  const moment = (at, text) => (at ? h("span", { title: format.date(at) }, text) : "–");
  const nameCell = (schedule) =>
    h(
      "div.message",
      h("b", clipped(schedule.name)),
      h("small", timing(schedule)),
      schedule.error && h("small.reason", clipped(format.sentence(schedule.error.message))),
    );
  const actions = ({ name }) => [
    linkButton("Edit", () => askToSet(queue, withName(name), changed), `Edit ${name}`),
    linkButton("Delete", () => askToDelete(queue, withName(name), changed), `Delete ${name}`),
  ];
  const columns = [
    { title: "Schedule", kind: "fill", cell: nameCell },
    { title: "Body", kind: "brief wide", cell: preview },
    {
      title: "Last",
      kind: "number wide",
      cell: ({ last_at }) => moment(last_at, `${format.age(api.serverNow() - last_at)} ago`),
    },
    {
      title: "Next in",
      kind: "number",
      cell: ({ next_at }) => moment(next_at, format.countdown(next_at - api.serverNow())),
    },
    api.may("admin") && actionsColumn(actions),
  ].filter(Boolean);

  async function read(after) {
    const { schedules, next } = await api.schedules(queue, { after, limit: ROWS });
    return { rows: schedules, next };
  }

  const whenEmpty = (refusal) =>
    refusal ? "Your token may not read schedules." : "No schedules. One puts a message at set times.";
  const list = createList({ label: "Schedules", columns, key: ({ name }) => name, read, whenEmpty }, signal);
  const add = api.may("admin") && button("Add a schedule", () => askToSet(queue, null, changed));
  return {
    element: h("div", h("div.toolbar", add, list.pager), list.table),
    update: () => list.tick(() => true),
    reload: list.reload,
  };
}
