// Repeats a reading. One never overlaps the next, so a slow server is asked less often, and a hidden tab
// asks nothing. While any reading fails or is overdue, the page says so and greys out its figures.

import { fill } from "./dom.js";
import { clock, sentence } from "./format.js";

export const POLL_MS = 1000;
const RETRY_MS = 2000;
const OVERDUE_MS = 3000;

const troubles = new Map();
let lastSuccessAt = null;

function report(reading, trouble) {
  if (trouble) troubles.set(reading, trouble);
  else troubles.delete(reading);
  const [first] = troubles.values();
  const age = lastSuccessAt && ` The figures are from ${clock(lastSuccessAt)}.`;
  fill(document.getElementById("trouble"), first && [first, age]).hidden = !first;
  document.body.classList.toggle("stale", Boolean(first));
}

// Calls read(answered) until the signal fires. It may return the pause that it wants before the next call,
// and if it makes many requests it calls answered() after each. Returns a function that asks for a reading at
// once.
export function poll(read, signal) {
  let timer, watchdog;
  let busy = false;
  let wanted = false;

  function expectAnswer() {
    clearTimeout(watchdog);
    const complain = () => signal.aborted || report(read, "The server is not answering. Still waiting.");
    watchdog = setTimeout(complain, OVERDUE_MS);
  }

  async function run() {
    clearTimeout(timer);
    wanted = busy;
    if (busy || signal.aborted || document.hidden) return;
    busy = true;
    let pause = RETRY_MS;
    try {
      expectAnswer();
      pause = (await read(expectAnswer)) ?? POLL_MS;
      if (![...troubles.keys()].some((other) => other !== read)) lastSuccessAt = Date.now();
      report(read, null);
    } catch (error) {
      if (!signal.aborted) report(read, `${sentence(error.message)} Trying again.`);
      if (!signal.aborted && error.status === undefined) reportError(error);
    }
    clearTimeout(watchdog);
    busy = false;
    timer = setTimeout(run, wanted ? 0 : pause);
  }

  signal.addEventListener("abort", () => report(read, null));
  document.addEventListener("visibilitychange", run, { signal });
  timer = setTimeout(run);
  return run;
}
