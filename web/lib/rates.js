// Rates, averaged over a window of readings. The difference of two readings alone would jump about.
//
// A window is an array of samples, oldest first. Each has its time in `at`, and rising counters in `counts`.

export const WINDOW_MS = 30_000;
const SHORTEST_MS = 3000;

// The window with one more sample. It begins anew if a restart has reset the counters. `pause` is the usual
// time between readings, which on a server with very many queues can be longer than the window.
export function extendWindow(window = [], sample, pause) {
  const before = window.at(-1)?.counts ?? {};
  if (Object.keys(before).some((key) => sample.counts[key] < before[key])) return [sample];
  const oldest = sample.at - Math.max(WINDOW_MS, 3 * pause);
  return [...window.filter(({ at }) => at >= oldest), sample];
}

// How much a counter rose, or null while the window is too short to say.
export function rise(window, key) {
  const [first, last] = [window[0], window.at(-1)];
  return last.at - first.at >= SHORTEST_MS ? last.counts[key] - first.counts[key] : null;
}

export function perSecond(window, key) {
  const risen = rise(window, key);
  return risen === null ? null : (1000 * risen) / (window.at(-1).at - window[0].at);
}
