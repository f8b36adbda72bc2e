// Numbers as people read them. A value that is not known yet is null, and shows as a dash.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const time = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const dateTime = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

const MILLISECONDS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const MICROSECONDS = { s: 1e6, ms: 1000, µs: 1 };
const BYTES = { TiB: 2 ** 40, GiB: 2 ** 30, MiB: 2 ** 20, KiB: 2 ** 10, B: 1 };

const orDash = (format) => (value) => (value === null ? "–" : format(value));

// In the largest unit that the value reaches, to three digits at most.
function scaled(value, units) {
  const all = Object.entries(units);
  const [unit, factor] = all.find(([, factor]) => value >= factor) ?? all.at(-1);
  return `${Number((value / factor).toFixed(value / factor < 99.95 ? 1 : 0))} ${unit}`;
}

// As the server would read it back, in the largest unit that divides the value, or the step of a series of
// them.
function exact(value, units, step = value) {
  const [unit, factor] = Object.entries(units).find(([, factor]) => step % factor === 0);
  return value ? `${value / factor}${unit}` : "0";
}

export const count = orDash(whole.format);
export const compact = orDash(short.format);
export const rate = orDash((value) => {
  if (value > 0 && value < 0.05) return "<0.1";
  return value < 9.95 ? String(Number(value.toFixed(1))) : whole.format(value);
});
export const bytes = orDash((value) => scaled(value, BYTES));
export const latency = orDash((us) => scaled(us, MICROSECONDS));
export const exactBytes = (value) => exact(value, BYTES);
export const exactDuration = (ms, step) => exact(ms, MILLISECONDS, step);
export const clock = time.format;
export const date = (at) => at && dateTime.format(at);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const messages = (number) => plural(number, "message");
export const sentence = (text) =>
  text.charAt(0).toUpperCase() + text.slice(1) + (/[.?…]$/.test(text) ? "" : ".");

// "45s", "3m 20s", "2d 4h".
export const age = orDash((ms) => {
  const units = Object.entries(MILLISECONDS).slice(0, -1);
  const at = units.findIndex(([, factor]) => ms >= factor);
  if (at < 0) return "<1s";
  const [[unit, factor], minor] = units.slice(at);
  const rest = minor && Math.floor((ms % factor) / minor[1]);
  return `${Math.floor(ms / factor)}${unit}${rest ? ` ${rest}${minor[0]}` : ""}`;
});

export const countdown = (ms) => (ms > 0 ? age(ms) : "now");

export function hexDump(data) {
  const lines = [];
  for (let at = 0; at < data.length; at += 16) {
    const row = [...data.subarray(at, at + 16)];
    const hex = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const text = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${hex.padEnd(47)}  ${text}`);
  }
  return lines.join("\n");
}
