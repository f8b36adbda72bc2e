// Forms. A field is named as the API names it, so an error can be shown at the field that it is about, and
// in that field's own words.

import { fill, h, textInput } from "./dom.js";
import { exactBytes, exactDuration, sentence } from "./format.js";

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && (hint instanceof Node ? hint : h("small", hint)));
export const fields = (...row) => h("div.fields", row);
export const checkbox = (name, label, checked = false) =>
  h("label.check", h("input", { type: "checkbox", name, checked }), label);
export const textArea = (attributes, text) =>
  h("textarea", { spellcheck: "false", ...attributes }, text && new Text(text));

// A field's data-rule completes the sentence that its label begins, when its value is not valid.
export const DURATION = {
  pattern: "\\s*(0|[0-9.]+\\s*[A-Za-z]+)\\s*",
  "data-rule": "needs a number and a unit: ms, s, m, h or d",
};

export const durationInput = (attributes) => textInput({ ...DURATION, ...attributes });

export function numberInput({ min, max, ...attributes }) {
  const rule = `must be a whole number from ${min.toLocaleString("en")} to ${max.toLocaleString("en")}`;
  return h("input", { type: "number", min, max, "data-rule": rule, ...attributes });
}

export class FieldError extends Error {
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

const labelOf = (control) => control.labels[0].firstChild.textContent || control.name;

function checkFields(form) {
  const control = form.querySelector(":is(input, textarea):invalid");
  if (!control) return;
  const rule = control.validity.valueMissing ? "is needed" : control.dataset.rule;
  throw new FieldError(control.name, `${labelOf(control)} ${rule}`);
}

// Words that can only be the API's names for fields.
const API_NAME = /\b(?:\w+_\w+|ttl)\b/g;
const QUOTED = /((?<=\s)'[^']*')/;

// Most of the server's refusals of a value begin with what they are about, as in "a dedupe key is at most…".
function blamedControl(controls, { field, status, message }) {
  if (field) return controls.find(({ name }) => name === field);
  if (status !== 400 && status !== 413) return null;
  const subject = (name) => new RegExp(`^((an?|the|a message's) )?${name.replaceAll("_", "[_ ]")}s?\\b`);
  const mentioned = message.match(API_NAME) ?? [];
  return (
    controls.find(({ name }) => subject(name).test(message)) ??
    controls.find(({ name }) => mentioned.includes(name))
  );
}

// Gives fields their labels, and amounts the units that a person would type. What is quoted stays as it is.
function reword(message, controls) {
  const label = (name) => {
    const control = controls.find((control) => control.name === name);
    return control ? labelOf(control) : name;
  };
  const amounts = (_, least, most, unit) =>
    [least, most]
      .filter(Boolean)
      .map((value) => (unit === "ms" ? exactDuration : exactBytes)(Number(value)))
      .join(" to ");
  const rewordPart = (part) =>
    part.replace(API_NAME, label).replace(/(?:(\d+) to )?(\d{4,}) (ms|bytes)/g, amounts);
  const parts = message.replace(/^\w+(?= [^'])/, label).split(QUOTED);
  return parts.map((part, i) => (i % 2 ? part : rewordPart(part))).join("");
}

function showProblem(form, problem, error) {
  const controls = [...form.elements].filter(({ name }) => name);
  const blamed = blamedControl(controls, error);
  const text = error.status ? reword(error.message, controls) : error.message;
  // A setting's name keeps its case.
  fill(problem, blamed && text.startsWith(labelOf(blamed)) ? `${text}.` : sentence(text));
  if (!blamed) return;
  blamed.ariaInvalid = "true";
  blamed.focus();
}

// A form that calls submit(values) once at a time. If that throws, it shows the cause and keeps what was
// typed, or calls onLateError if it has been closed meanwhile.
export function form(content, buttons, submit, onLateError) {
  const problem = h("p.problem", { role: "alert" });
  const element = h("form", { novalidate: true }, content, h("footer", problem, buttons));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(problem);
    for (const control of element.elements) control.ariaInvalid = null;
    try {
      checkFields(element);
      await submit(Object.fromEntries(new FormData(element)));
    } catch (error) {
      if (element.isConnected) showProblem(element, problem, error);
      else onLateError?.(error);
    }
    element.ariaBusy = null;
  };
  element.onkeydown = (event) => {
    const isShortcut = event.key === "Enter" && (event.ctrlKey || event.metaKey);
    if (!isShortcut || event.target.matches("button") || element.querySelector(".danger")) return;
    event.preventDefault();
    element.requestSubmit();
  };
  return element;
}

// A text area turns every line end into LF, which is no edit.
export const isEdited = ({ value, defaultValue }) => value !== defaultValue.replace(/\r\n?/g, "\n");

// Whether closing it would lose an edited setting or typed text.
export const holdsUnsaved = (root) =>
  root.querySelector(".edited") !== null || [...root.querySelectorAll("textarea")].some(isEdited);

// The same for the whole page, counting a dialog's short fields too.
export const holdsTypedText = () =>
  holdsUnsaved(document) ||
  [...document.querySelectorAll("dialog input:not([type=checkbox])")].some(isEdited);
