// Builds the page. Strings only ever become text nodes, so no name or body can turn into markup.

import { queueHref } from "./address.js";

// The page's security policy sends every write of HTML through here. Only dygraphs makes any, for axis
// labels.
globalThis.trustedTypes?.createPolicy("default", {
  createHTML: (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;"),
});

// Characters that show nothing or reorder their neighbours, with which one name could pass for another.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g;

const visible = (text) =>
  text
    .replaceAll("\r\n", "\n")
    .replace(UNSEEN, (unseen) => `\\u${unseen.charCodeAt(0).toString(16).padStart(4, "0")}`);

// Replaces an element's children, unless they would look the same: focus and selection then survive a
// refresh. Children are nodes, strings or arrays of them. Null, undefined, false and "" are left out.
export function fill(element, ...children) {
  const nodes = children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => (child instanceof Node ? child : new Text(visible(child))));
  const old = element.childNodes;
  if (nodes.length !== old.length || nodes.some((node, i) => !node.isEqualNode(old[i])))
    element.replaceChildren(...nodes);
  return element;
}

// h("a.quiet", {href, onclick}, "text"). The attributes may be left out; one that is false or undefined is
// not set.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

export const button = (text, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, text);

export const textInput = (attributes) =>
  h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

export function markCurrent(link, isCurrent) {
  if (isCurrent) link.setAttribute("aria-current", "page");
  else link.removeAttribute("aria-current");
}

export const linkButton = (text, onclick, label) =>
  button(text, onclick, { class: "link", "aria-label": label });
export const badge = (text, tone, title) => h("span.badge", { class: tone && `badge ${tone}`, title }, text);

// With spaces at its ends made plain, so that "jobs " cannot pass for "jobs".
export const spelled = (name) => name.replace(/^\s+|\s+$/g, (spaces) => "␣".repeat(spaces.length));
export const named = (name) => h("b.name", spelled(name));
export const queueLink = (name, params) =>
  h("a.name", { href: queueHref(name, params), title: visible(name) }, spelled(name));

// Text in a table's cell that may be cut short, and is whole in its tooltip.
export const clipped = (text) => text && h("span", { title: visible(text) }, text);

// "a, b and c". Past `most` items, the rest are only counted.
export function series(items, most = 8) {
  const shown = items.length > most ? [...items.slice(0, most), `${items.length - most} more`] : items;
  return shown.map((item, i) => [i > 0 && (i === shown.length - 1 ? " and " : ", "), item]);
}

// A description list of [term, value] pairs. Those without a value are left out.
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
