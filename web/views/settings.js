// A queue's settings. The form is built from the server's own table of them, and sends only what was edited.

import * as api from "../lib/api.js";
import { DURATION, form, toast } from "../lib/dialog.js";
import { button, facts, h, textInput } from "../lib/dom.js";
import * as format from "../lib/format.js";

const TYPES = {
  count: { write: String, attributes: { required: true, inputmode: "numeric" } },
  size: { write: format.exactBytes, attributes: { required: true } },
  duration: { write: format.exactDuration, attributes: { required: true, ...DURATION } },
  rate: { write: String, attributes: { placeholder: "none, or as 50/s" } },
  queue: { write: String, attributes: { placeholder: "none" } },
  queues: { write: String, attributes: { placeholder: "none" } },
};

function createRow({ name, type, help }, value, isOverride) {
  const id = `setting-${name}`;
  const common = { id, "aria-describedby": `${id}-help` };
  const input =
    type === "switch"
      ? h("input", { ...common, type: "checkbox", checked: value })
      : textInput({ ...common, value: TYPES[type].write(value), ...TYPES[type].attributes });
  const isEdited = () => (type === "switch" ? input.checked !== value : input.value !== input.defaultValue);
  const mark = () => element.classList.toggle("edited", input.disabled || isEdited());
  const reset = button("Reset", toggleReset, {
    class: "link",
    title: "Go back to the settings file or the default",
  });
  const element = h(
    "div.setting",
    { oninput: mark },
    h("label", { for: id }, name),
    h("div", input, isOverride && reset),
    h("small", { id: `${id}-help` }, help),
  );

  function toggleReset() {
    input.disabled = !input.disabled;
    reset.textContent = input.disabled ? "Keep" : "Reset";
    mark();
  }

  // The pairs to send: none, the new value, or null to remove what an API set.
  function changes() {
    if (input.disabled) return [[name, null]];
    return isEdited() ? [[name, type === "switch" ? input.checked : input.value]] : [];
  }

  return { element, changes };
}

export function createSettings(name, changed) {
  const element = h("div.settings");

  function draw(table, { settings, overrides, labels }) {
    const rows = table
      .filter((row) => row.name !== "paused") // It has its button, which would leave a copy here stale.
      .map((row) => createRow(row, settings[row.name], row.name in overrides));
    const pairs = Object.entries(labels).map(([key, value]) => [key, h("code", value)]);
    const content = [
      h(
        "div.columns",
        rows.map((row) => row.element),
      ),
      pairs.length && h("div.labels", h("h3", "Labels"), facts(pairs)),
    ];
    const editor = form(content, h("button.primary", "Save"), async () => {
      const changes = rows.flatMap((row) => row.changes());
      if (!changes.length) return toast("nothing was edited");
      draw(table, await api.configure(name, Object.fromEntries(changes)));
      element.querySelector(".primary").focus({ preventScroll: true });
      toast(`saved ${format.plural(changes.length, "setting")}`);
      changed();
    });
    element.replaceChildren(editor);
  }

  Promise.all([api.settingTable(), api.settings(name)]).then(
    ([table, values]) => draw(table.settings, values),
    (error) => element.replaceChildren(h("p.empty", format.sentence(error.message))),
  );
  return { element };
}
