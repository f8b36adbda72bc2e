// The native API. Paths are relative, so the page also works behind a proxy that adds a prefix.

import { queryOf } from "./address.js";

const TOKEN_KEY = "saker-token";
const READ_TIMEOUT_MS = 20_000;

let unauthorized = () => {};
let clockSkew = 0;
let lastServer = {};

class ApiError extends Error {
  // `status` is 0 when no answer came. `count` is how much was done before the failure, if the server says.
  constructor(status, message, count) {
    super(message);
    this.status = status;
    this.count = count;
    this.mayPass = status === 0 || status === 401 || status >= 500;
  }
}

function authorization(token) {
  // A header takes bytes, written as Latin-1.
  return token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {};
}

// A read that `scans` takes as long as the backlog needs.
async function send(method, path, { params = {}, body, token, scans = false }) {
  const query = queryOf(params);
  const reads = method === "GET";
  let response, text;
  try {
    response = await fetch(`v1/${path}?${query}`, {
      method,
      body,
      headers: authorization(token),
      signal: reads && !scans ? AbortSignal.timeout(READ_TIMEOUT_MS) : undefined,
    });
    text = await response.text();
  } catch {
    throw new ApiError(
      0,
      reads ? "no answer from the server" : "no answer came, so this may or may not be done",
    );
  }
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const reply = isJson ? JSON.parse(text) : null;
  if (response.ok) return reply;
  const cause = reply?.error?.message ?? `the server answered ${response.status}`;
  throw new ApiError(response.status, cause, reply?.count);
}

async function call(method, path, options) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  try {
    return await send(method, path, { ...options, token });
  } catch (error) {
    // The viewer may have signed in again while this was on its way.
    if (error.status === 401 && token === sessionStorage.getItem(TOKEN_KEY)) unauthorized();
    throw error;
  }
}

function segment(noun, name) {
  // Browsers fold these out of a path, even when escaped, and the request would reach something else.
  if (name === "." || name === "..")
    throw new ApiError(400, `a browser cannot address a ${noun} named ${name}`);
  return encodeURIComponent(name);
}

const onQueue = async (method, name, path = "", options = {}) =>
  call(method, `queues/${segment("queue", name)}${path}`, options);
const onPart = async (method, name, noun, part, body) =>
  onQueue(method, name, `/${noun}s/${segment(noun, part)}`, { body: body && JSON.stringify(body) });

// For a catch: null if there is no such thing.
export function ifMissing(error) {
  if (error.status === 404) return null;
  throw error;
}

export const whenUnauthorized = (handler) => (unauthorized = handler);
export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const signOut = () => sessionStorage.removeItem(TOKEN_KEY);

// Keeps the token, for this tab only, if the server accepts it.
export async function signIn(token) {
  await send("GET", "server", { token });
  sessionStorage.setItem(TOKEN_KEY, token);
}

export async function server() {
  lastServer = await call("GET", "server");
  clockSkew = lastServer.now_at - Date.now();
  return lastServer;
}

export const knownServer = () => lastServer;

// Whether the token has the right "produce", "consume" or "admin". This only spares the viewer a refusal, as
// the server checks for itself.
export const may = (right) => !lastServer.token || lastServer.token[right];

// Ages are reckoned by the server's clock, as the viewer's may be wrong.
export const serverNow = () => Date.now() + clockSkew;

export const listQueues = (params) => call("GET", "queues", { params });
export const settingTable = () => call("GET", "settings");
export const stages = () => call("GET", "stages");
export const limitStage = (name, limits) =>
  call("PATCH", `stages/${encodeURIComponent(name)}`, { body: JSON.stringify(limits) });

// The queues whose dead letters go to this one, or lie in it. Each one's `dead` counts only those that do.
export async function sourcesOf(name) {
  const sources = [];
  let cursor;
  do {
    const page = await listQueues({ dead_letter_queue: name, cursor });
    sources.push(...page.queues);
    cursor = page.cursor;
  } while (cursor);
  return sources.map((source) => (source.dead_letter_queue === name ? source : { ...source, dead: 0 }));
}

export const queue = (name) => onQueue("GET", name);
export const deleteQueue = (name) => onQueue("DELETE", name);
export const count = (name, params) => onQueue("GET", name, "/count", { params, scans: true });
export const flush = (name, params) => onQueue("POST", name, "/flush", { params });
export const expire = (name) => onQueue("POST", name, "/expire");
export const setPaused = (name, paused) => onQueue("POST", name, paused ? "/pause" : "/resume");
export const settings = (name) => onQueue("GET", name, "/settings");
export const configure = (name, changes, params) =>
  onQueue("PATCH", name, "/settings", { body: JSON.stringify({ settings: changes }), params });

export const put = (name, body, params) => onQueue("POST", name, "/messages", { body, params });
export const putLines = (name, body, params) => onQueue("POST", name, "/lines", { body, params });
export const browse = (name, params) => onQueue("GET", name, "/messages", { params });
export const message = (name, id) => onPart("GET", name, "message", id);
export const reschedule = (name, id, changes) => onPart("PATCH", name, "message", id, changes);
export const remove = (name, id) => onPart("DELETE", name, "message", id);

export const redrive = (name, params) => onQueue("POST", name, "/redrive", { params });
export const redrives = (name) => onQueue("GET", name, "/redrives");
export const cancelRedrive = (name, id) => onPart("DELETE", name, "redrive", id);

export const groups = (name, params) => onQueue("GET", name, "/groups", { params, scans: true });
export const setGroup = (name, group, rules) => onPart("PATCH", name, "group", group, rules);

export const schedules = (name, params) => onQueue("GET", name, "/schedules", { params });
export const schedule = (name, schedule) => onPart("GET", name, "schedule", schedule);
export const setSchedule = (name, schedule, spec) => onPart("PUT", name, "schedule", schedule, spec);
export const deleteSchedule = (name, schedule) => onPart("DELETE", name, "schedule", schedule);
