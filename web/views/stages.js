// The runtime's stages: where work queues up inside the server, and for how long.

import * as api from "../lib/api.js";
import { createChart, Timeline } from "../lib/chart.js";
import { ask } from "../lib/dialog.js";
import { h, linkButton } from "../lib/dom.js";
import { field, numberInput } from "../lib/form.js";
import * as format from "../lib/format.js";
import { poll, POLL_MS } from "../lib/poll.js";
import { extendWindow, perSecond, rise } from "../lib/rates.js";
import { actionsColumn, createTable } from "../lib/table.js";

const PURPOSES = {
  admission: "Holds producers back under overload",
  commit: "Writes and syncs the journal",
  read: "Reads a backlog from disk",
  housekeeping: "Prepares and recycles the journal's files",
};

// `unit` is how many of the API's make one of the field's.
const LIMITS = [
  { name: "concurrency", label: "Concurrency", hint: "Tasks running at once.", min: 1, max: 256 },
  {
    name: "max_concurrency",
    label: "Most concurrency",
    hint: "The server moves concurrency between 1 and this, by the backlog. 0 is off.",
    max: 256,
  },
  {
    name: "queue_limit",
    label: "Longest backlog",
    hint: "Further tasks are refused. 0 is no limit.",
    max: 1e9,
  },
  {
    name: "target_p90_us",
    label: "Target p90, in ms",
    hint: "Tasks are refused to keep to it. 0 is off.",
    max: 1e6,
    unit: 1000,
  },
].map((limit) => ({ min: 0, unit: 1, ...limit }));

const CHARTS = [
  { key: "pending", title: "Backlog", show: format.compact },
  { key: "rate", title: "Tasks a second", show: format.rate },
  { key: "mean", title: "Mean wait and run", show: format.latency, tick: format.latency },
];

function measure(stage, before) {
  const counts = { completed: stage.completed, spent: stage.waiting.sum_us + stage.running.sum_us };
  const window = extendWindow(before?.window, { at: performance.now(), counts }, POLL_MS);
  const tasks = rise(window, "completed");
  const mean = tasks ? rise(window, "spent") / tasks : null;
  return { ...stage, window, rate: perSecond(window, "completed"), mean };
}

function askForLimits({ name: stage, limits, adjustable }, changed) {
  const offered = LIMITS.filter(({ name }) => adjustable.includes(name));
  const shown = ({ name, unit }, from = limits) => Math.round(from[name] / unit);
  const fieldFor = (limit) => {
    const { name, label, hint, min, max } = limit;
    return field(label, numberInput({ name, min, max, required: true, value: shown(limit) }), hint);
  };
  ask({
    title: `Limits of ${stage}`,
    verb: "Save",
    content: [h("p", "They hold until the server restarts."), offered.map(fieldFor)],
    async submit(values) {
      // A controller may have moved the others since the dialog opened.
      const edited = offered.filter((limit) => Number(values[limit.name]) !== shown(limit));
      if (!edited.length) return "nothing was edited";
      const changes = Object.fromEntries(edited.map(({ name, unit }) => [name, values[name] * unit]));
      const reply = await api.limitStage(stage, changes);
      changed();
      const now = reply.stages.find(({ name }) => name === stage).limits;
      const moved = offered.filter(
        (limit) => edited.includes(limit) || now[limit.name] !== limits[limit.name],
      );
      return moved.map((limit) => `${limit.label} is now ${shown(limit, now)}`).join(". ");
    },
  });
}

function columnsFor(edit) {
  const number = (title, cell, hint, kind = "number") => ({ title, cell, hint, kind });
  const quantile = (title, key, rank, kind) =>
    number(
      `${title} ${rank}`,
      (stage) => format.latency(stage[key].count ? stage[key][`${rank}_us`] : null),
      "Since the server started",
      kind,
    );
  const actions = ({ name, adjustable }) =>
    api.may("admin") && adjustable.length && linkButton("Limits", () => edit(name), `Limits of ${name}`);
  return [
    { title: "Stage", kind: "fill", cell: ({ name }) => [h("b", name), h("small.wide", PURPOSES[name])] },
    number("Backlog", ({ pending }) => format.count(pending), "Tasks waiting"),
    number(
      "Active",
      ({ active, limits }) => `${active} / ${limits.concurrency}`,
      "Running, of those allowed",
      "number wide",
    ),
    number("Tasks/s", ({ rate }) => format.rate(rate), "Over 30 s", "number wide"),
    quantile("Wait", "waiting", "p50", "number wide"),
    quantile("Wait", "waiting", "p99", "number wide"),
    quantile("Run", "running", "p50", "number wide"),
    quantile("Run", "running", "p99"),
    number("Refused", ({ refused }) => format.count(refused), undefined, "number wide"),
    number("Failed", ({ failed }) => format.count(failed), undefined, "number wide"),
    actionsColumn(actions, { optional: true }),
  ];
}

export function stagesView(signal) {
  const heading = h("div.heading", h("h1", "Stages"), h("span.muted", "Where work waits inside the server"));
  const frame = (...content) => ({ title: "Stages", element: h("div.stack.stages", heading, content) });
  if (api.knownServer().token?.patterns.length)
    return frame(
      h("p.card.empty", "Stages are about the whole server, and your token covers only some queues."),
    );

  let stages = new Map();
  let charts = null;
  const columns = columnsFor((name) => askForLimits(stages.get(name), refresh));
  const table = createTable({ label: "Stages", columns, key: ({ name }) => name });
  const chartBox = h("div.charts.live");

  function createCharts() {
    const series = Object.fromEntries([...stages.keys()].map((name) => [name, name]));
    charts = CHARTS.map((chart) => {
      const timeline = new Timeline();
      return { key: chart.key, timeline, ...createChart({ ...chart, series, timeline }, signal) };
    });
    chartBox.append(...charts.map(({ element }) => element));
  }

  const refresh = poll(async () => {
    const reply = await api.stages();
    signal.throwIfAborted();
    stages = new Map(reply.stages.map((stage) => [stage.name, measure(stage, stages.get(stage.name))]));
    const rows = [...stages.values()];
    table.update(rows, "This server has no stages.");
    if (!charts) createCharts();
    for (const { key, timeline, draw } of charts) {
      timeline.add(Object.fromEntries(rows.map((stage) => [stage.name, stage[key]])), POLL_MS);
      draw();
    }
  }, signal);

  return frame(h("section.card.live", table.element), chartBox);
}
