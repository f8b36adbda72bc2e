// The progress of paced moves, which the server runs in the background.

import * as api from "../lib/api.js";
import { action, toast } from "../lib/dialog.js";
import { fill, h, linkButton, named } from "../lib/dom.js";
import { keepingFocus } from "../lib/focus.js";
import { count, messages } from "../lib/format.js";

const RECENT_MS = 300_000;

function describeTask({ state, moved, total, rate, to, source, error }) {
  const where = (to ?? source) ? ["to ", named(to ?? source)] : "back";
  const done = [`${count(moved)} of ${messages(total)} `, where];
  if (state === "running")
    return ["Moved ", done, rate && `, at ${rate}`, h("progress", { value: moved, max: total })];
  const ending =
    { completed: ".", cancelled: ", and was cancelled." }[state] ?? `, and stopped: ${error?.message}.`;
  return ["A paced move took ", done, ending];
}

// The paced moves out of a queue that are running or have just ended; with `source`, only of its dead
// letters.
export function createRedriveTasks(source, changed) {
  const element = h("div.tasks");
  let mayRead = true;

  function row(from, task) {
    const cancel = action(async () => {
      const { moved } = await api.cancelRedrive(from, task.id).finally(changed);
      toast(`cancelled after ${messages(moved)}`);
    });
    const isRunning = task.state === "running";
    const stop = isRunning && api.may("admin") && linkButton("Cancel", cancel, `Cancel move ${task.id}`);
    return h(task.error ? "p.notice.bad" : "p.notice", h("span", describeTask(task)), stop);
  }

  // One reading at a time, and none after a refusal. Other trouble is left to the list beside it to report.
  async function update(from) {
    if (!mayRead) return;
    mayRead = false;
    const { redrives = [], status } = await api.redrives(from).catch((error) => error);
    mayRead = status !== 403;
    const shown = redrives
      .filter((task) => !source || (task.source ?? source) === source)
      .filter(({ ended_at }, i) => !ended_at || (i === 0 && api.serverNow() - ended_at < RECENT_MS));
    const rows = shown.map((task) => row(from, task));
    // A row's words change by the second, and its button must stay under the pointer meanwhile.
    const isSame = (each, i) => each.lastChild.isEqualNode(element.children[i].lastChild);
    if (rows.length === element.children.length && rows.every(isSame))
      rows.forEach((each, i) => fill(element.children[i].firstChild, ...each.firstChild.childNodes));
    else keepingFocus(() => fill(element, rows));
  }

  return { element, update };
}
