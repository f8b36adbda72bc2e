// On Valkey or Redis: which node owns each partition, and how many replicas stand behind its
// acknowledgements.

import * as api from "../lib/api.js";
import { badge, fill, h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { createTable } from "../lib/table.js";

export function describeOwners({ node, owners }) {
  const owned = owners.filter((owner) => owner.node === node).length;
  const single = owned ? "this node is the owner" : "another node is the owner";
  const role = owners.length > 1 ? `this node owns ${owned} of ${owners.length} partitions` : single;
  return `${role} · ${plural(Math.min(...owners.map(({ replicas }) => replicas)), "replica")}`;
}

function ownerCell({ node }) {
  if (!node) return badge("none", "bad");
  return h("div", h("code", node), node === api.knownServer().node && badge("this node"));
}

const COLUMNS = [
  { title: "Partition", cell: ({ partition }) => String(partition) },
  { title: "Owner", kind: "fill", cell: ownerCell },
  {
    title: "Epoch",
    kind: "number wide",
    hint: "It rises with each change of owner",
    cell: ({ epoch }) => count(epoch),
  },
  {
    title: "Replicas",
    kind: "number",
    hint: "Of the engine, that have a change before it is acknowledged",
    cell: ({ replicas }) => count(replicas),
  },
];

export function nodesView(signal) {
  const identity = h("span.muted");
  const table = createTable({ label: "Partitions", columns: COLUMNS, key: ({ partition }) => partition });
  poll(async () => {
    const { node, owners = [] } = await api.server();
    fill(identity, node && ["This node is ", h("code", node)]);
    table.update(owners, "This server keeps its journal on its own disk, and shares it with no other node.");
  }, signal);
  const heading = h("div.heading", h("h1", "Nodes"), identity);
  return { title: "Nodes", element: h("div.stack", heading, h("section.card.live", table.element)) };
}
