// How the chain's events are shown.

import { h } from "./dom.js";
import { badge, id } from "./parts.js";

/** The types that stand out, and that the filter suggests. Any other is shown plain. */
export const TONES = {
  "run.admitted": "plain",
  "run.finished": "plain",
  "run.refused": "warn",
  "dispatch.blocked_by_threat": "bad",
  "threat.released": "good",
  "threat.write_failed": "bad",
  "abuse.throttled": "warn",
  "circuit.opened": "bad",
  "circuit.reset": "good",
  "budget.threshold": "warn",
  "budget.set": "plain",
  "limits.set": "plain",
  "key.created": "plain",
  "key.revoked": "plain",
};

export const typeBadge = (type) => badge(TONES[type] ?? "plain", type);

/** An event's simple fields, on a line, its agent first. */
export const facts = (data, hidden) =>
  Object.entries({ agent_id: null, ...data })
    .filter(([name, value]) => !hidden.includes(name) && typeof value !== "object")
    .map(([name, value]) => [h("span", { class: "fact" }, h("span", null, `${name} `), id(String(value))), " "]);
