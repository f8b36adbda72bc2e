// Depths, rates and age: the figures and charts at the top, for one queue or for all.

import { createChart } from "../lib/chart.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";

// `room` is the class of a column that a narrow list leaves out.
export const FIGURES = [
  { key: "ready", title: "Ready", show: format.count },
  { key: "delayed", title: "Delayed", show: format.count, room: "wide" },
  { key: "leased", title: "Leased", show: format.count, room: "wide" },
  {
    key: "dead",
    title: "Dead",
    show: format.count,
    hint: "Messages that failed for good, and lie in a dead-letter queue",
  },
  { key: "in", title: "In/s", show: format.rate, hint: "Messages that arrive, over 30 s", room: "wide" },
  { key: "out", title: "Out/s", show: format.rate, hint: "Messages that leave, over 30 s", room: "wide" },
  { key: "oldest", title: "Oldest", show: format.age, hint: "How long the first ready message has waited" },
  {
    key: "waiters",
    title: "Waiters",
    show: format.count,
    hint: "Consumers waiting for a message",
    room: "wider",
  },
  { key: "bytes", title: "Size", show: format.bytes, hint: "Of all bodies", room: "wider" },
];

const CHARTS = [
  {
    title: "Depth",
    series: { ready: "ready", delayed: "delayed", leased: "leased", dead: "dead" },
    show: format.compact,
  },
  { title: "Messages a second", series: { in: "in", out: "out" }, show: format.rate },
  {
    title: "Oldest message",
    series: { oldest: "age" },
    show: format.age,
    tick: format.exactDuration,
    units: [1000, 60_000, 3_600_000, 86_400_000],
  },
];

// Shows the timeline, whose samples have the keys of FIGURES.
export function createActivity(timeline, signal) {
  const values = FIGURES.map(() => h("dd"));
  const tiles = FIGURES.map(({ title, hint }, i) => h("div", { title: hint }, h("dt", title), values[i]));
  const charts = CHARTS.map((chart) => createChart({ ...chart, timeline }, signal));

  function draw() {
    const latest = timeline.samples.at(-1);
    FIGURES.forEach(({ key, show }, i) => {
      fill(values[i], show(latest?.[key] ?? null)).classList.toggle(
        "alarming",
        key === "dead" && latest?.dead > 0,
      );
    });
    for (const chart of charts) chart.draw();
  }

  draw();
  const plots = h(
    "div.charts.live",
    charts.map(({ element }) => element),
  );
  return { elements: [h("dl.card.tiles.live", tiles), plots], draw };
}
