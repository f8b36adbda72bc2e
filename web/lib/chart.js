// Live charts, drawn by dygraphs. The server keeps no history: a chart shows what this tab has seen.

import { fill, h } from "./dom.js";
import * as format from "./format.js";

const NARROWEST_MS = 60_000;
const WIDEST_MS = 600_000;

// Legends are ours, so that they follow the theme and no label is ever written as HTML.
Dygraph.PLUGINS = [Dygraph.Plugins.Axes, Dygraph.Plugins.Grid];

// What a chart shows: samples, each an object with its time in `at`.
export class Timeline {
  samples = [];

  // Lines break where readings stopped for much longer than the pause between them.
  add(values, pause) {
    const at = Date.now();
    const last = this.samples.at(-1);
    if (last && at - last.at > 5 * pause) this.samples.push({ at: last.at + 1 });
    this.samples.push({ ...values, at });
    while (this.samples[0].at < at - WIDEST_MS) this.samples.shift();
  }
}

// Two to four even steps that reach `most`, each 1, 2 or 5 times a power of ten of one of the units.
function scale(most, units) {
  const least = Math.max(most / 4, units[0]);
  const unit = units.findLast((unit) => unit <= least);
  const power = unit * 10 ** Math.floor(Math.log10(least / unit));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
  return Array.from({ length: Math.max(Math.ceil(most / step), 2) + 1 }, (_, i) => i * step);
}

function timeTicks(from, to, pixels) {
  const step =
    1000 * ([15, 30, 60, 120].find((seconds) => (1000 * seconds * pixels) / (to - from) > 70) ?? 300);
  const margin = (28 * (to - from)) / pixels;
  const ticks = [];
  for (let at = Math.ceil((from + margin) / step) * step; at < to - margin; at += step)
    ticks.push({ v: at, label: format.clock(at).slice(0, step < 60_000 ? 8 : 5) });
  return ticks;
}

// `series` maps the members of a sample to their labels. `show` writes a value for the legend, and `tick` for
// the axis, whose steps are round numbers of `units`.
export function createChart({ title, series, timeline, show, tick = format.compact, units = [1] }, signal) {
  const keys = Object.keys(series);
  const swatches = keys.map(() => h("i"));
  const readings = keys.map(() => h("b"));
  const legend = keys.map((key, i) => h("li", swatches[i], series[key], readings[i]));
  const moment = h("span.muted");
  const plot = h("div", { "aria-hidden": "true" });
  const frame = h("div.plot", plot);
  let graph = null;
  let pointedAt = null;

  function drawLegend() {
    const sample = timeline.samples.find(({ at }) => at === pointedAt) ?? timeline.samples.at(-1);
    keys.forEach((key, i) => fill(readings[i], show(sample?.[key] ?? null)));
    fill(moment, pointedAt && format.clock(pointedAt));
  }

  function point(at) {
    pointedAt = at;
    drawLegend();
  }

  function draw() {
    drawLegend();
    if (signal.aborted || !timeline.samples.length || !frame.clientWidth) return;
    const rows = timeline.samples.map((sample) => [sample.at, ...keys.map((key) => sample[key] ?? NaN)]);
    const steps = scale(Math.max(...rows.flatMap((row) => row.slice(1).filter(Boolean)), 0), units);
    const now = rows.at(-1)[0];
    const options = {
      colors: swatches.map((swatch) => getComputedStyle(swatch).backgroundColor),
      gridLineColor: getComputedStyle(frame).borderTopColor,
      dateWindow: [Math.min(rows[0][0], now - NARROWEST_MS), now],
      valueRange: [-0.01 * steps.at(-1), 1.08 * steps.at(-1)],
      axes: {
        x: { ticker: timeTicks, drawGrid: false },
        y: {
          ticker: () => steps.map((v) => ({ v, label: v ? tick(v, steps[1]) : "0" })),
          axisLabelWidth: 44,
        },
      },
    };
    if (graph) graph.updateOptions({ ...options, file: rows });
    else
      graph = new Dygraph(plot, rows, {
        ...options,
        labels: ["time", ...keys],
        width: frame.clientWidth,
        height: frame.clientHeight,
        axisLabelFontSize: 11,
        axisLineColor: "transparent",
        series: { [keys[0]]: { fillGraph: true } },
        fillAlpha: 0.08,
        strokeWidth: 1.5,
        gridLineWidth: 1,
        interactionModel: {},
        highlightCallback: (_, at) => point(at),
        unhighlightCallback: () => point(null),
      });
  }

  const sizes = new ResizeObserver(() => {
    if (frame.clientWidth) graph?.resize(frame.clientWidth, frame.clientHeight);
    draw();
  });
  sizes.observe(frame);
  addEventListener("themechange", draw, { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    graph?.destroy();
  });

  const caption = h("figcaption", h("h2", title, " ", moment), h("ul.legend", legend));
  return { element: h("figure.card.chart", caption, frame), draw };
}

// A line as small as a word. It spans the values' own range, so that a large backlog shows its direction too,
// but no less than `leastRange`, so that one message more or less is no cliff.
export function sparkline(values, leastRange) {
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  if (!most || values.length < 2) return null;
  const range = Math.max(most - least, leastRange);
  const height = (value) => (0.5 - (value - (least + most) / 2) / range).toFixed(2);
  const line = svg("polyline");
  line.setAttribute("points", values.map((value, i) => `${i},${height(value)}`).join(" "));
  const picture = svg("svg");
  picture.setAttribute("viewBox", `0 0 ${values.length - 1} 1`);
  picture.setAttribute("preserveAspectRatio", "none");
  picture.setAttribute("aria-hidden", "true");
  picture.append(line);
  return picture;
}
