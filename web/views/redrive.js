// The dialog that sends dead letters back, or moves messages to another queue.

import * as api from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h, named, series, textInput } from "../lib/dom.js";
import { checkbox, field, FieldError, fields, numberInput } from "../lib/form.js";
import { count, messages } from "../lib/format.js";
import { exists, queueField } from "./queue_field.js";

const MOST_COUNTED = 2 ** 20;

// `origins` has a [queue, how many] pair for each queue that the messages came from. The number is null
// if it is not known, and there may then be other queues too.
function describe({ from, total, origins }, to, most) {
  const moving = Math.min(most || total, total);
  const lead = [
    `This moves ${moving < total ? `the first ${count(moving)} of ` : ""}${messages(total)} from `,
    named(from),
  ];
  if (to) return [lead, " to ", named(to), "."];
  if (!origins.length) return [lead, " to the queue that you name."];
  const names = series(origins.map(([name]) => named(name)));
  if (origins.some(([, number]) => number === null))
    return [lead, " back where they came from, such as ", names, ". Any with no known source will stay."];
  const staying = total - origins.reduce((sum, [, number]) => sum + number, 0);
  if (origins.length === 1 && staying <= 0) return [lead, " back to ", names, "."];
  const shares = origins.map(([name, number]) => [`${count(number)} to `, named(name)]);
  return [
    lead,
    " back where they came from: ",
    series(shares),
    ".",
    staying > 0 && ` ${count(staying)} with no known source will stay.`,
  ];
}

// Moves `total` messages out of `from`: those with these `ids`, or those from `source`, or else all that are
// ready.
export function askToRedrive(plan, changed) {
  const { from, origins, ids, source } = plan;
  const goesBack = origins.length > 0;
  const summary = h("p.plan");
  const create = checkbox("create", "Create that queue");
  const target = queueField(
    goesBack ? "Or to this queue" : "To this queue",
    { name: "to", required: !goesBack },
    { ifMissing: "Is it spelled right?", onLookup: (isMissing) => (create.hidden = !isMissing) },
  );
  const most = numberInput({ name: "count", min: 1, max: MOST_COUNTED, placeholder: "all" });
  const pace = textInput({ name: "rate", placeholder: "e.g. 50/s" });
  const draw = () => fill(summary, describe(plan, target.value(), Number(most.value)));
  // The tick was for the name as it was then.
  target.element.addEventListener("input", () => (create.firstChild.checked = false));

  async function submit({ create, rate = "" }) {
    const to = target.value();
    if (!to && !goesBack) throw new FieldError("to", "To this queue is needed");
    if (to && !create && !(await exists(to)))
      throw new FieldError("to", `there is no queue named ${to}: correct the name, or choose to create it`);
    // Never more than the dialog said, though more may have arrived.
    const wanted = Math.min(Number(most.value) || plan.total, plan.total);
    const params = {
      to,
      create: to && String(Boolean(create)),
      source,
      id: ids,
      rate: rate.trim(),
      count: !ids && wanted <= MOST_COUNTED && String(wanted),
    };
    const home = origins.length === 1 && origins[0][1] ? origins[0][0] : "their queues";
    const route = `from ${from} ${to ? `to ${to}` : `back to ${home}`}`;
    try {
      const reply = await api.redrive(from, params).finally(changed);
      return params.rate
        ? `began to move ${messages(wanted)} ${route}`
        : `moved ${messages(reply.count)} ${route}`;
    } catch (error) {
      if (error.count === undefined || (error.status === 400 && !error.count)) throw error;
      plan = { ...plan, total: plan.total - error.count };
      draw();
      throw new Error(
        `moved ${count(error.count)} of ${messages(wanted)} ${route}. The rest stayed: ${error.message}`,
      );
    }
  }

  create.hidden = true;
  draw();
  ask({
    title: goesBack ? "Send back" : "Move messages",
    verb: goesBack ? "Send back" : "Move",
    content: h(
      "div.stack",
      { oninput: draw },
      summary,
      target.element,
      create,
      !ids && fields(field("At most", most), field("No faster than", pace)),
    ),
    submit,
  });
}

// The same for messages that the viewer has chosen.
export function askToSendBack(from, chosen, changed) {
  const bySource = Map.groupBy(
    chosen.filter(({ source }) => source),
    ({ source }) => source,
  );
  const origins = [...bySource].map(([source, some]) => [source, some.length]);
  askToRedrive({ from, total: chosen.length, origins, ids: chosen.map(({ id }) => id) }, changed);
}
