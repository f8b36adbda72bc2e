// Dialogs, and the short note that reports an action's result.

import { button, fill, h } from "./dom.js";
import { noteFocus } from "./focus.js";
import { form, holdsUnsaved } from "./form.js";
import { sentence } from "./format.js";

const TOAST_MS = 8000;
let toastTimer;

export function toast(text, { failed = false } = {}) {
  const element = fill(document.getElementById("toast"), sentence(text));
  element.classList.toggle("bad", failed);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), TOAST_MS);
}

export const toastError = (error) => toast(error.message, { failed: true });

// Makes a click handler of an async function. It reports a failure, and ignores clicks until it is done.
export function action(work) {
  let busy = false;
  return async (...args) => {
    if (busy) return;
    busy = true;
    await work(...args).catch(toastError);
    busy = false;
  };
}

// makeContent is given two ways out: `close`, and `leave`, which first asks if typed text would be lost.
function open(selector, title, makeContent, onClose) {
  const restoreFocus = noteFocus();
  const close = () => dialog.close();
  const leave = (event) => {
    event.preventDefault();
    if (holdsUnsaved(dialog)) askToDiscard(close);
    else close();
  };
  const dialog = h(selector, {
    "aria-label": title,
    oncancel: leave,
    // Browsers let a page stop only the first of several cancel events, so Esc is taken before it makes one.
    onkeydown: (event) => event.key === "Escape" && leave(event),
    onclose() {
      dialog.remove();
      restoreFocus();
      onClose?.(dialog);
    },
  });
  fill(dialog, h("h2", title), makeContent(close, leave));
  document.body.append(dialog);
  dialog.showModal();
}

export function inform({ title, content, buttons, large = false, onClose }) {
  const makeContent = (close) => [
    content,
    h("footer", buttons?.(close), button("Close", close, { autofocus: true })),
  ];
  open(large ? "dialog.large" : "dialog", title, makeContent, onClose);
}

// submit(values) does the work, and returns the words that report it. A dangerous dialog opens on Cancel, and
// has no shortcut for its verb.
export function ask({ title, content, verb, cancel = "Cancel", dangerous = false, submit, onClose }) {
  const makeContent = (close, leave) => {
    const buttons = [
      button(cancel, leave, { autofocus: dangerous }),
      h(dangerous ? "button.danger" : "button.primary", verb),
    ];
    const work = async (values) => {
      const report = await submit(values);
      if (report) toast(report);
      close();
    };
    return form(content, buttons, work, toastError);
  };
  open("dialog", title, makeContent, onClose);
}

export function askToDiscard(discard, keep) {
  let agreed = false;
  ask({
    title: "Discard what you typed?",
    content: h("p", "It has not been sent to the server."),
    verb: "Discard",
    cancel: "Keep editing",
    dangerous: true,
    submit: () => void (agreed = true),
    onClose: () => (agreed ? discard() : keep?.()),
  });
}
