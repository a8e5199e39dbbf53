// Anomaly Detection: the agents that are quarantined now.

import { releaseButton } from "./acts.js";
import { amend } from "./address.js";
import { agentLink, agentView, kindBadge } from "./agent.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { countdown, live } from "./live.js";
import { actions, card, empty, field, heading, note, table, textBox } from "./parts.js";

export function anomalies(page) {
  if (page.query.agent) return agentView(page);
  const { tenant, signal } = page;
  return [
    heading("Anomaly Detection", "Agents that the gate is refusing now, for a rate spike or by an operator's throttle."),
    card("Quarantined agents", live(signal, 3, () => get("v1/admin/threats", { tenant }), ({ threats }) =>
      threats.length
        ? table(threats, (threat) => threat.agentId,
          ["Agent", (threat) => agentLink(threat.agentId)],
          ["Cause", (threat) => kindBadge(threat.kind)],
          ["Detail", (threat) => [threat.message, threat.reason && note("Reason: ", h("bdi", null, threat.reason))]],
          ["Time left", (threat) => countdown(threat.retryAfter), "number"],
          ["Actions", (threat) => actions(releaseButton(tenant, threat.agentId)), "acts"])
        : empty("No agent is quarantined", "One that dispatches faster than the spike limit will appear here."))),
    card("Look up an agent", lookUp()),
  ];
}

function lookUp() {
  const input = textBox({ required: true });
  function onsubmit(event) {
    event.preventDefault();
    amend({ agent: input.value });
  }
  return h("form", { class: "fields short", onsubmit }, field("Agent id", input), h("button", null, "Show history"));
}
