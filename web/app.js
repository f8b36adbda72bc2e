// The frame around the views: it picks one from the address, and shows the server's state.
//
// A view is a function of an AbortSignal, which fires when the view is left. It returns {title, element}, and
// also show(params) if the address has more to tell it.

import { readAddress } from "./lib/address.js";
import * as api from "./lib/api.js";
import { askToDiscard } from "./lib/dialog.js";
import { fill, markCurrent } from "./lib/dom.js";
import { holdsTypedText, holdsUnsaved } from "./lib/form.js";
import { listenForKeys, showKeys } from "./lib/keys.js";
import { poll } from "./lib/poll.js";
import { restoreTheme, switchTheme } from "./lib/theme.js";
import { nodesView } from "./views/nodes.js";
import { overviewView } from "./views/overview.js";
import { queueView } from "./views/queue.js";
import { askToSignIn, signInView } from "./views/sign_in.js";
import { stagesView } from "./views/stages.js";

const SERVER_POLL_MS = 5000;
const MODES = {
  write_avoid: "The server asks producers to go elsewhere, but still takes puts.",
  read_only: "The server is read-only: it refuses puts, flushes and redrives.",
  quiescent: "The server is quiescent: it takes no puts and delivers nothing.",
};

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const session = new AbortController();
let shown = null;
let hasChangedToken = false;

function mount(identity, makeView) {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (shown?.identity === identity) return shown.view;
  shown?.life.abort();
  const life = new AbortController();
  const view = makeView(life.signal);
  shown = { identity, life, view };
  document.title = `${view.title} · saker`;
  main.replaceChildren(view.element);
  (main.querySelector("[autofocus]") ?? main).focus();
  scrollTo(0, 0);
  return view;
}

function route() {
  if (hasChangedToken) {
    session.abort();
    return location.reload();
  }
  const { path, params } = readAddress();
  const section = ["/stages", "/nodes"].includes(path) ? path.slice(1) : "queues";
  for (const each of ["queues", "stages", "nodes"]) markCurrent(byId(`to-${each}`), each === section);
  if (section === "stages") mount(section, stagesView);
  else if (section === "nodes") mount(section, nodesView);
  else if (path === "/queue" && params.name)
    mount(`queue ${params.name}`, (signal) => queueView(params.name, signal)).show(params);
  else mount("overview", overviewView).show(params);
}

// The address has already changed, so staying means going to the old one again.
function navigate({ oldURL }) {
  if (holdsUnsaved(document)) askToDiscard(route, () => history.pushState(null, "", oldURL));
  else route();
}

function describeToken(token) {
  const rights = ["produce", "consume", "admin"].filter((right) => token[right]);
  return `${token.name} (${rights.join(", ")})`;
}

async function readServer() {
  try {
    const { version, mode, token, owners } = await api.server();
    fill(byId("version"), version);
    fill(byId("identity"), token && describeToken(token));
    fill(byId("mode"), MODES[mode]).hidden = mode === "up";
    byId("to-nodes").hidden = !owners;
    return SERVER_POLL_MS;
  } finally {
    // The first view waits for this reading, as it offers only what the token may do.
    if (!shown) route();
  }
}

const refresh = poll(readServer, session.signal);

// Signing in or out loads the page anew, so that nothing seen with one token is left for the next. That would
// lose typed text, so here it is put off until the viewer next follows a link.
function continueWithNewToken() {
  hasChangedToken = true;
  byId("sign-out").hidden = false;
  refresh();
}

api.whenUnauthorized(() => {
  if (holdsTypedText()) return askToSignIn(continueWithNewToken);
  session.abort();
  document.body.classList.add("signed-out");
  mount("sign in", signInView);
});
byId("sign-out").hidden = !api.hasToken();
byId("sign-out").onclick = () => {
  api.signOut();
  location.reload();
};
byId("theme").onclick = switchTheme;
byId("keys").onclick = showKeys;
addEventListener("hashchange", navigate, { signal: session.signal });
addEventListener("beforeunload", (event) => holdsUnsaved(document) && event.preventDefault(), {
  signal: session.signal,
});

restoreTheme();
listenForKeys();
