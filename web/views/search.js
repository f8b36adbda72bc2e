// Finding messages: the search box, and the readings behind it.

import * as api from "../lib/api.js";
import { h, textInput } from "../lib/dom.js";
import { sizeOf } from "./message.js";

const MOST_BYTES = 8 << 20;

// The keys are the API's parameters, but for `id`.
const KINDS = {
  contains: { title: "Body", placeholder: "Text in the body" },
  id: { title: "Id", placeholder: "Its id, now or when it was put" },
  group: { title: "Group", placeholder: "A group's name" },
  attribute: { title: "Attribute", placeholder: "name:value" },
};

// From the address: {by, text}, where `text` is empty if nothing is searched for.
export const searchOf = ({ by, search = "" }) => ({
  by: Object.hasOwn(KINDS, by) ? by : "contains",
  text: search,
});
export const searchParams = ({ by, text }) => ({ search: text, by: text && by !== "contains" && by });

// onSearch is given a search as above.
export function createSearchBox({ by, text }, onSearch) {
  const options = Object.entries(KINDS).map(([value, { title }]) =>
    h("option", { value, selected: value === by }, title),
  );
  const hint = () => (input.placeholder = KINDS[kind.value].placeholder);
  const send = () => onSearch({ by: kind.value, text: input.value.trim() });
  const kind = h("select", { "aria-label": "Search by", onchange: hint }, options);
  const input = textInput({
    type: "search",
    value: text,
    "aria-label": "Search the messages",
    "data-key": "/",
    oninput: () => input.value || send(),
    onkeydown(event) {
      if (event.key !== "Escape" || !input.value) return;
      input.value = "";
      send();
    },
  });
  const onsubmit = (event) => {
    event.preventDefault();
    send();
  };
  hint();
  return h("form.search", { role: "search", onsubmit }, kind, input, h("button", "Search"));
}

// The server looks through a bounded stretch for each request, so a page may be empty while more follow.
async function* browse(name, params, signal) {
  let { after } = params;
  do {
    const page = await api.browse(name, { ...params, after });
    signal.throwIfAborted();
    yield page;
    after = page.next;
  } while (after);
}

// Up to `most` messages that pass the filters, and the cursor of any more. Large bodies make the page
// shorter.
export async function findMessages(name, filters, { after, most, signal, showPart }) {
  const rows = [];
  let bytes = 0;
  for await (const { messages, next } of browse(name, { ...filters, after, limit: most + 1 }, signal)) {
    for (const message of messages) bytes += message.size = sizeOf(message);
    rows.push(...messages);
    // One is held back, to show that another page follows.
    const shown = rows.slice(0, Math.min(most, rows.length - 1));
    if (rows.length > most || (bytes > MOST_BYTES && shown.length))
      return { rows: shown, next: shown.at(-1).id };
    if (next) showPart?.([...rows]);
  }
  return { rows, next: null };
}

// A message gets a new id when it dies or is sent back, so the id that its producer logged may be its first.
// Resolves to [the queue that it lies in, the message], or to null.
export async function findById({ name, dead, dead_letter_queue }, id, signal) {
  const places = dead ? [[name], [dead_letter_queue, name]] : [[name]];
  for (const [place, source] of places) {
    const message = await api.message(place, id).catch(api.ifMissing);
    if (message && (!source || message.source === source)) return [place, message];
    for await (const { messages } of browse(place, { first_id: id, source, limit: 1 }, signal))
      if (messages.length) return [place, messages[0]];
  }
  return null;
}
