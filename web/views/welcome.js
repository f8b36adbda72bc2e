// What a server with no queues shows: how to begin, in commands that work with the viewer's token.

import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";

const quoted = (word) => (/^[\w./:%-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// A name that the shell-style pattern matches.
const exampleOf = (pattern) =>
  pattern
    .replace(/\[(.)[^\]]*\]/g, (_, first) => ("!^".includes(first) ? "_" : first))
    .replaceAll("?", "1")
    .replaceAll("*", "jobs");

export function welcome() {
  const { token } = api.knownServer();
  const name = exampleOf(token?.patterns[0] ?? "*");
  const url = new URL(".", location).href.slice(0, -1);
  const queue = `$SAKER_URL/v1/queues/${encodeURIComponent(name)}`;
  const curl = token ? 'curl -H "Authorization: Bearer $SAKER_TOKEN"' : "curl";
  const [produces, consumes] = [api.may("produce"), api.may("consume")];
  const step = (title, ...lines) =>
    lines.some(Boolean) && [h("h3", title), h("pre", lines.filter(Boolean).join("\n"))];
  return h(
    "section.card.welcome",
    h("h2", "No queues yet"),
    h(
      "p.muted",
      "A queue is made by its first message. Put one from here or from a shell, and it appears at once.",
    ),
    step(
      token ? "Name the server, and paste your token when asked" : "Name the server",
      `export SAKER_URL=${quoted(url)}`,
      token && "printf 'Token: '; read -rs SAKER_TOKEN; export SAKER_TOKEN",
    ),
    step("Put a message", produces && `saker put ${quoted(name)} 'resize 42.jpg'`),
    step("Run a command for each message", consumes && `saker work ${quoted(name)} --until-empty -- cat`),
    step(
      "Or use HTTP",
      produces && `${curl} -d 'resize 43.jpg' "${queue}/messages"`,
      consumes && `${curl} -X POST "${queue}/take"`,
    ),
    h("p.muted", "Redis, memcache, beanstalkd and SQS clients reach the same queues."),
  );
}
