// Abuse review: the worst agents of every tenant, for operators.

import { releaseButton, throttle, throttleButton } from "./acts.js";
import { agentLink } from "./agent.js";
import { get } from "./api.js";
import { count, minute } from "./format.js";
import { live } from "./live.js";
import { actions, badge, button, card, empty, heading, id, note, periodPicker, table, time } from "./parts.js";

const LIMIT = 100;

export function abuse({ tenant, query: { hours = "24" }, signal }) {
  return [
    heading("Abuse review", "Agents of every tenant, by their quarantines and then by their refusals.",
      periodPicker(hours), button("Throttle an agent", () => throttle(tenant))),
    card("Review queue", live(signal, 10, () => get("v1/platform/abuse", { hours, limit: LIMIT }), queue)),
  ];
}

function queue({ agents }) {
  if (!agents.length) return empty("Nothing to review", "No agent was quarantined, throttled or refused in this period.");
  const who = (row) => [
    agentLink(row.agentId, { tenant: row.tenantId }),
    row.throttledUntil && note(badge("warn", "Throttled"), ` until ${minute(row.throttledUntil)}`),
  ];
  const acts = ({ tenantId, agentId, throttledUntil }) =>
    actions(throttledUntil && releaseButton(tenantId, agentId), throttleButton(tenantId, agentId));
  const tally = (title, field) => [title, (row) => count(row[field]), "number"];
  return [
    table(agents, (row) => JSON.stringify([row.tenantId, row.agentId]),
      ["Agent", who],
      ["Tenant", (row) => id(row.tenantId)],
      tally("Quarantines", "quarantines"),
      tally("Blocked", "blocked"),
      tally("Refused", "refused"),
      tally("Mismatches", "mismatches"),
      ["Latest (UTC)", (row) => time(row.lastAt), "number loose"],
      ["Actions", acts, "acts"]),
    note(
      agents.length === LIMIT && `These are the worst ${LIMIT}. `,
      "Blocked counts refusals by quarantine, Refused those by a limit, and Mismatches claims of another identity."),
  ];
}
