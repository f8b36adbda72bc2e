// A field for a queue's name. It trims what is pasted, and says whether that queue exists.

import * as api from "../lib/api.js";
import { fill, h, named, textInput } from "../lib/dom.js";
import { field } from "../lib/form.js";
import { plural } from "../lib/format.js";

export const exists = async (name) => Boolean(await api.queue(name).catch(api.ifMissing));

// `ifMissing` follows the words that say so. onLookup(isMissing) is called as the name changes.
export function queueField(label, attributes, { ifMissing, onLookup }) {
  const hint = h("small.lookup", { "aria-live": "polite" });
  const input = textInput({ ...attributes, oninput: lookUp });
  const value = () => input.value.trim();

  async function lookUp() {
    const name = value();
    // A name that the server refuses is explained when the form is sent.
    const queue = name
      ? await api
          .queue(name)
          .catch(api.ifMissing)
          .catch(() => {})
      : undefined;
    if (name !== value()) return;
    const isMissing = queue === null;
    const found = queue && [named(name), ` has ${plural(queue.ready, "ready message")}.`];
    fill(hint, isMissing ? ["There is no queue named ", named(name), `. ${ifMissing}`] : found);
    hint.classList.toggle("caution", isMissing);
    onLookup?.(isMissing);
  }

  return { element: field(label, input, hint), value };
}
