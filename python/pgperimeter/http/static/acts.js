// The acts on an agent, which several views offer.

import { post, route } from "./api.js";
import { confirmAct } from "./dialog.js";
import { h } from "./dom.js";
import { timeLeft } from "./format.js";
import { button, field, id, select, textBox } from "./parts.js";

const UNITS = [["1", "seconds"], ["60", "minutes"], ["3600", "hours"]];

export const releaseButton = (tenant, agent) =>
  button("Release", () => release(tenant, agent), { "aria-label": `Release ${agent}` });

export const throttleButton = (tenant, agent) =>
  button("Throttle", () => throttle(tenant, agent), { "aria-label": `Throttle ${agent}` });

function release(tenant, agent) {
  confirmAct({
    title: "Release this agent?",
    text: [id(agent), " of ", id(tenant), " will be able to dispatch at once. The release is sealed in your name."],
    verb: "Release",
    async act() {
      const { released } = await post(route`v1/admin/threats/${agent}/release`, { tenant });
      return released ? ["Released ", id(agent), "."] : [id(agent), " was not quarantined any more."];
    },
  });
}

/** With no `agent`, asks for the agent and its tenant too. */
export function throttle(tenant, agent) {
  const whom = agent ? [id(agent), " of ", id(tenant)] : "The agent";
  confirmAct({
    title: agent ? "Throttle this agent?" : "Throttle an agent",
    text: [whom, " will be refused for 60 seconds to 24 hours. The reason is sealed, and the agent is not shown it."],
    fields: [
      !agent && h("div", { class: "fields" },
        field("Tenant", textBox({ name: "tenant", value: tenant, required: true })),
        field("Agent", textBox({ name: "agent", required: true }))),
      h("div", { class: "fields" },
        field("Duration", h("input", { name: "duration", type: "number", step: "any", value: 15, required: true })),
        field("Unit", select({ name: "unit" }, UNITS, "60"))),
      field("Reason", textBox({ name: "reason", required: true })),
    ],
    verb: "Throttle",
    async act(typed) {
      const target = { tenant, agent, ...typed };
      const path = route`v1/platform/tenants/${target.tenant}/agents/${target.agent}/throttle`;
      const body = { seconds: Math.round(typed.duration * typed.unit), reason: typed.reason };
      const { retryAfter } = await post(path, {}, body);
      return ["Throttled ", id(target.agent), `, with ${timeLeft(retryAfter * 1000)} left.`];
    },
  });
}
