// Asks for a token, whenever the server wants one.

import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, FieldError, form } from "../lib/form.js";

async function submit({ token }) {
  try {
    await api.signIn(token.trim());
  } catch (error) {
    throw error.status === 401 ? new FieldError("token", "the server does not know that token") : error;
  }
  location.reload();
}

export function signInView() {
  const reason = api.hasToken() ? "The server no longer accepts your token." : "This server needs a token.";
  api.signOut();
  const token = h("input", { name: "token", type: "password", required: true, autofocus: true });
  const content = field("Token", token, "It is kept in this tab until you close it or sign out.");
  const card = h(
    "section.card.sign-in",
    h("h1", "Sign in"),
    h("p.muted", reason),
    form(content, h("button.primary", "Sign in"), submit),
  );
  return { title: "Sign in", element: card };
}
