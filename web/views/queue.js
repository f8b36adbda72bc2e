// One queue: its figures and health, what can be done to it, and tabs for all that it holds.
//
// A tab's panel is a function of {queue, params, tab, changed, onSearch} and an AbortSignal. It returns its
// element, update(queue), which is called after each reading, and perhaps reload(), which is called after
// each change.

import { queueHref } from "../lib/address.js";
import * as api from "../lib/api.js";
import { Timeline } from "../lib/chart.js";
import { action, toast } from "../lib/dialog.js";
import { button, fill, h, markCurrent, queueLink, series, spelled } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll, POLL_MS } from "../lib/poll.js";
import { WINDOW_MS } from "../lib/rates.js";
import { createActivity, FIGURES } from "./activity.js";
import { createGroups } from "./groups.js";
import { badges, conditionsOf, measure, windows } from "./health.js";
import { createMessages } from "./messages.js";
import { askToPut } from "./put.js";
import { askToDelete } from "./removal.js";
import { createSchedules } from "./schedules.js";
import { searchOf, searchParams } from "./search.js";
import { createSettings } from "./settings.js";

const TABS = {
  ready: { title: "Ready", create: createMessages },
  delayed: { title: "Delayed", create: createMessages },
  leased: { title: "Leased", create: createMessages },
  dead: { title: "Dead", create: createMessages },
  groups: { title: "Groups", create: createGroups },
  schedules: { title: "Schedules", create: createSchedules },
  settings: { title: "Settings", create: createSettings },
};

// The settings and routes that explain how it delivers, in a line.
function describeRules({ settings, feeds, sources, dead_letter_queue }) {
  const { rate, max_leased, fair, group_rate, group_concurrency, max_deliveries, max_age, subscribe_to } =
    settings;
  const rules = [
    rate && `delivers at most ${rate}`,
    max_leased && `at most ${format.count(max_leased)} leased`,
    fair && "groups take turns",
    group_rate && `${group_rate} for each group`,
    group_concurrency > 1 && `${format.count(group_concurrency)} leased for each group`,
    max_age && `expires after ${format.exactDuration(max_age)}`,
    max_deliveries && [
      `${max_deliveries} ${max_deliveries > 1 ? "tries" : "try"}, then `,
      queueLink(dead_letter_queue),
    ],
    subscribe_to && ["subscribes to ", queueLink(subscribe_to)],
    feeds && ["feeds ", series(feeds.split(",").map((name) => queueLink(name)))],
    sources.length && [
      "keeps the dead letters of ",
      series(sources.map(({ name }) => queueLink(name, { tab: "dead" }))),
    ],
  ];
  return rules.filter(Boolean).map((rule, i) => [i > 0 && " · ", rule]);
}

// The queues whose dead letters it holds. Finding them goes through every queue on the server, so it is
// repeated only when those have changed.
function followSources(name) {
  let sources, version;
  return async ({ dead_from_others, counters }) => {
    if (!dead_from_others) return [];
    const latest = `${dead_from_others} ${counters.moved_in}`;
    if (latest !== version) sources = (await api.sourcesOf(name)).filter(({ dead }) => dead);
    version = latest;
    return sources;
  };
}

export function queueView(name, signal) {
  const timeline = new Timeline();
  // What the list has seen of its depth begins the chart.
  const seen = (windows.get(name) ?? []).filter(({ at }) => performance.now() - at < WINDOW_MS);
  timeline.samples = seen.map(({ at, ready }) => ({ at: Date.now() - (performance.now() - at), ready }));
  const activity = createActivity(timeline, signal);
  const readSources = followSources(name);
  let queue = null;
  let params, tab, panel, panelLife;

  const marks = h("span.marks");
  const rules = h("p.muted.rules");
  const warnings = h("div.stack");
  const absence = h("p.card.empty", { hidden: true });
  const panelBox = h("div.panel", { tabindex: -1 });
  const tabs = Object.entries(TABS).map(([key, { title }], i) => {
    const tally = h("span.tally");
    return { key, tally, link: h("a", { "data-key": i + 1 }, title, tally) };
  });
  const tabBar = h(
    "nav.tabs",
    { "aria-label": "What the queue holds" },
    tabs.map(({ link }) => link),
  );
  const content = h(
    "div.stack",
    { hidden: true },
    rules,
    warnings,
    activity.elements,
    h("section.card", tabBar, panelBox),
  );
  const pause = button("Pause", action(togglePause));
  const actions = h(
    "div.actions",
    { hidden: true },
    api.may("admin") && [
      pause,
      button(
        "Delete",
        action(() => askToDelete(name)),
      ),
    ],
    api.may("produce") &&
      button("Put a message", () => askToPut(name, changed), { class: "primary", "data-key": "p" }),
  );

  function changed() {
    refresh();
    panel?.reload?.();
  }

  async function togglePause() {
    const paused = !queue.paused;
    await api.setPaused(name, paused).finally(refresh);
    toast(paused ? "paused: puts are accepted, and nothing is delivered" : "resumed");
  }

  // A search goes along from tab to tab.
  function linkTabs(search) {
    for (const { key, link } of tabs) link.href = queueHref(name, { tab: key, ...searchParams(search) });
  }

  function openPanel() {
    panelLife?.abort();
    panelLife = new AbortController();
    const life = AbortSignal.any([signal, panelLife.signal]);
    panel = TABS[tab].create({ queue, params, tab, changed, onSearch: linkTabs }, life);
    panelBox.replaceChildren(panel.element);
  }

  function draw() {
    for (const { key, tally } of tabs) {
      const number = typeof queue[key] === "number" && format.compact(queue[key]);
      fill(tally, number).classList.toggle("alarming", key === "dead" && queue.dead > 0);
    }
    // Growth comes and goes, and a notice of it would move the page under the pointer.
    const troubles = conditionsOf(queue).filter(({ tone, label }) => tone && label !== "growing");
    fill(
      warnings,
      troubles.map(({ tone, label, why }) =>
        h(`p.notice.${tone}`, h("b", format.sentence(label)), ` ${why}`),
      ),
    );
    fill(marks, badges(queue));
    fill(rules, describeRules(queue));
    fill(pause, queue.paused ? "Resume" : "Pause");
    activity.draw();
  }

  async function read() {
    const [figures, configuration] = await Promise.all([api.queue(name), api.settings(name)]);
    return { ...measure(figures, POLL_MS), ...configuration, sources: await readSources(figures) };
  }

  function showAbsence(error) {
    if (error?.mayPass || (error && !error.status)) throw error;
    fill(
      absence,
      error && (error.status === 404 ? "There is no such queue." : format.sentence(error.message)),
    );
    absence.hidden = !error;
    content.hidden = actions.hidden = marks.hidden = Boolean(error);
  }

  const refresh = poll(async () => {
    const latest = await read().catch(showAbsence);
    signal.throwIfAborted();
    if (!latest) return;
    queue = latest;
    timeline.add(Object.fromEntries(FIGURES.map(({ key }) => [key, queue[key]])), POLL_MS);
    showAbsence(null);
    draw();
    if (!panel) openPanel();
    await panel.update(queue);
  }, signal);

  function show(wanted) {
    params = wanted;
    tab = Object.hasOwn(TABS, params.tab) ? params.tab : "ready";
    for (const { key, link } of tabs) markCurrent(link, key === tab);
    linkTabs(searchOf(params));
    if (!panel) return;
    openPanel();
    refresh();
  }

  const heading = h("div.heading", h("h1.name", spelled(name)), marks, actions);
  return { title: name, element: h("div.stack", heading, absence, content), show };
}
