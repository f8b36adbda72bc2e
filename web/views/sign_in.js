// Asks for a token, whenever the server wants one.

import * as api from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { field, FieldError, form } from "../lib/form.js";

const whyAsked = () =>
  api.hasToken() ? "The server no longer accepts your token." : "This server needs a token.";

const tokenField = () =>
  field(
    "Token",
    h("input", { name: "token", type: "password", required: true, autofocus: true }),
    "It is kept in this tab until you close it or sign out.",
  );

async function signIn({ token }) {
  try {
    await api.signIn(token.trim());
  } catch (error) {
    throw error.status === 401 ? new FieldError("token", "the server does not know that token") : error;
  }
}

export function signInView() {
  const reason = whyAsked();
  api.signOut();
  const submit = (values) => signIn(values).then(() => location.reload());
  const card = h(
    "section.card.sign-in",
    h("h1", "Sign in"),
    h("p.muted", reason),
    form(tokenField(), h("button.primary", "Sign in"), submit),
  );
  return { title: "Sign in", element: card };
}

let isAsking = false;
// Every reading is refused meanwhile, so after a Cancel only sending a form brings the dialog back.
let wasCancelled = false;
addEventListener("submit", () => (wasCancelled = false));

// Asks in a dialog, which leaves the page beneath it as it is.
export function askToSignIn(onSignIn) {
  if (isAsking || wasCancelled) return;
  let isSignedIn = false;
  isAsking = true;
  ask({
    title: "Sign in",
    verb: "Sign in",
    content: [h("p", `${whyAsked()} What you typed is kept.`), tokenField()],
    async submit(values) {
      await signIn(values);
      isSignedIn = true;
      onSignIn();
    },
    onClose() {
      isAsking = false;
      wasCancelled = !isSignedIn;
    },
  });
}
