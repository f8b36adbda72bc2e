// A queue's settings. The form is built from the server's own table of them, and sends only what was edited.

import * as api from "../lib/api.js";
import { ask, toast, toastError } from "../lib/dialog.js";
import { button, facts, h, textInput } from "../lib/dom.js";
import { noteFocus } from "../lib/focus.js";
import { DURATION, form, holdsUnsaved } from "../lib/form.js";
import * as format from "../lib/format.js";
import { consequencesOf, expiresMore } from "./consequences.js";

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
  const common = { id, name, disabled: !api.may("admin"), "aria-describedby": `${id}-help` };
  const input =
    type === "switch"
      ? h("input", { ...common, type: "checkbox", checked: value })
      : textInput({ ...common, value: TYPES[type].write(value), ...TYPES[type].attributes });
  let isReset = false;
  const isEdited = () => (type === "switch" ? input.checked !== value : input.value !== input.defaultValue);
  const mark = () => element.classList.toggle("edited", isReset || isEdited());
  const reset = button("Reset", toggleReset, {
    class: "link",
    title: "Go back to the settings file or the default",
  });
  const element = h(
    "div.setting",
    { oninput: mark },
    h("label", { for: id }, name),
    h("div", input, isOverride && api.may("admin") && reset),
    h("small", { id: `${id}-help` }, help),
  );

  function toggleReset() {
    input.disabled = isReset = !isReset;
    reset.textContent = isReset ? "Keep" : "Reset";
    mark();
  }

  // The pairs to send: none, the new value, or null to remove what an API set.
  function changes() {
    if (isReset) return [[name, null]];
    return isEdited() ? [[name, type === "switch" ? input.checked : input.value.trim()]] : [];
  }

  return { element, changes };
}

// Saves, and returns the words that report it. If messages now expire, it sees that through and counts them.
async function save(queue, changes, expires) {
  const { name } = queue;
  const { settings } = await api.configure(name, changes);
  const saved = `saved ${format.plural(Object.keys(changes).length, "setting")}`;
  if (!expires) return saved;
  await api.expire(name).catch(() => {}); // It only hurries what the server does by itself.
  const expired = (await api.queue(name)).counters.expired - queue.counters.expired;
  const fate = settings.move_expired_to ? `moved to ${settings.move_expired_to}` : "dropped";
  return `${saved}. ${format.plural(expired, "message")} ${fate} so far`;
}

export function createSettings({ queue: { name }, changed }) {
  const element = h("div.settings");
  let table = null;
  let drawn = null;

  async function apply(changes) {
    const foreseen = await api.configure(name, changes, { dry_run: true });
    const [queue, present] = await Promise.all([api.queue(name), api.settings(name)]);
    const warnings = await consequencesOf(queue, present.settings, foreseen.settings);
    const submit = async () => {
      const report = await save(queue, changes, expiresMore(present.settings, foreseen.settings)).finally(
        changed,
      );
      draw(await api.settings(name));
      return report;
    };
    if (!warnings.length) return toast(await submit());
    const content = warnings.map((warning) => h("p", warning));
    ask({ title: "Save these settings?", verb: "Save", dangerous: true, content, submit });
  }

  function draw(configuration) {
    const { settings, overrides, labels } = configuration;
    const rows = table
      .filter((row) => row.name !== "paused") // It has its button.
      .map((row) => createRow(row, settings[row.name], row.name in overrides));
    const pairs = Object.entries(labels).map(([key, value]) => [key, h("code", value)]);
    const content = [
      h(
        "div.columns",
        rows.map((row) => row.element),
      ),
      pairs.length && h("div.labels", h("h3", "Labels"), facts(pairs)),
    ];
    const submit = () => {
      const changes = rows.flatMap((row) => row.changes());
      return changes.length ? apply(Object.fromEntries(changes)) : toast("nothing was edited");
    };
    const closing = api.may("admin")
      ? h("button.primary", "Save")
      : h("span.muted", "Your token may not change settings.");
    const restoreFocus = noteFocus();
    element.replaceChildren(form(content, closing, submit, toastError));
    restoreFocus();
    drawn = JSON.stringify(configuration);
  }

  // Someone else's change shows at once, unless it would overwrite an edit.
  async function update({ settings, overrides, labels }) {
    table ??= (await api.settingTable()).settings;
    const configuration = { settings, overrides, labels };
    if (JSON.stringify(configuration) !== drawn && !holdsUnsaved(element)) draw(configuration);
  }

  return { element, update };
}
