// Keyboard shortcuts. An element claims a key with data-key. No key changes anything without a dialog.

import { inform } from "./dialog.js";
import { facts, h } from "./dom.js";

const KEYS = [
  ["q", "Go to the queues"],
  ["s", "Go to the stages"],
  ["/", "Filter the queues, or search the messages"],
  ["j k", "Next and previous row"],
  ["Enter", "Open the row"],
  ["x", "Select the message"],
  ["a", "Only the queues that need attention"],
  ["[ ]", "Previous and next page"],
  ["1 2 3 4 5 6 7", "A queue's tabs"],
  ["r", "Read the list again"],
  ["p", "Put a message"],
  ["Ctrl+Enter", "Submit a dialog that destroys nothing"],
  ["Esc", "Close a dialog, or leave a field"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

export function showKeys() {
  const caps = (keys) => keys.split(" ").map((key) => h("kbd", key));
  inform({ title: "Keys", content: facts(KEYS.map(([keys, effect]) => [caps(keys), effect])) });
}

export function moveThroughRows(step) {
  const row = document.activeElement.closest("tbody tr");
  const next = row
    ? row[step > 0 ? "nextElementSibling" : "previousElementSibling"]
    : document.querySelector("tbody tr");
  next?.querySelector("a, button")?.focus();
}

const ROW_KEYS = {
  j: () => moveThroughRows(1),
  k: () => moveThroughRows(-1),
  x: () => document.activeElement.closest("tbody tr")?.querySelector("[type=checkbox]")?.click(),
};

// Many layouts need AltGr for a bracket or a slash. Windows reports that as Ctrl and Alt, and macOS as Alt.
function isBrowserShortcut({ key, ctrlKey, altKey, metaKey }) {
  const typesSymbol = altKey && /^[^\w]$/.test(key);
  return metaKey || ((ctrlKey || altKey) && !typesSymbol);
}

function press(event) {
  if (isBrowserShortcut(event) || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const claimant = [...document.querySelectorAll("[data-key]")].find(
    (element) => element.dataset.key === event.key && element.offsetParent,
  );
  if (claimant) {
    claimant.focus();
    claimant.click();
  } else if (Object.hasOwn(ROW_KEYS, event.key)) {
    ROW_KEYS[event.key]();
  } else {
    return;
  }
  event.preventDefault();
}

export const listenForKeys = () => addEventListener("keydown", press);
