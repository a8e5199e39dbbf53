// One agent: its standing at the gate, and the history that led there.

import { releaseButton, throttleButton } from "./acts.js";
import { address } from "./address.js";
import { get, route } from "./api.js";
import { h } from "./dom.js";
import { facts, typeBadge } from "./events.js";
import { actor, count, moment } from "./format.js";
import { countdown, live } from "./live.js";
import { badge, card, empty, figures, heading, id, note, table, time } from "./parts.js";

const HISTORY = 200;

export const agentLink = (agent, query) => h("a", { href: address("anomalies", { agent, ...query }) }, id(agent));

export const kindBadge = (kind) => (kind === "throttle" ? badge("warn", "Throttled") : badge("bad", "Rate spike"));

export function agentView({ tenant, query: { agent }, isOperator, signal }) {
  const loadStanding = () => get(route`v1/admin/threats/${agent}`, { tenant, limit: HISTORY });
  const loadIncidents = () => get(route`v1/admin/incidents/${agent}`, { tenant });
  return [
    h("a", { href: address("anomalies"), class: "back" }, "← Anomaly Detection"),
    heading(id(agent), ["An agent of ", id(tenant)],
      h("a", { href: address("audit", { agent }), class: "button" }, "All its events"),
      isOperator && throttleButton(tenant, agent)),
    live(signal, 3, loadStanding, (standing) => [
      card("Now", now(tenant, standing)),
      card("Recent history", history(standing.history)),
    ]),
    card("Quarantines", live(signal, 30, loadIncidents, quarantines)),
  ];
}

function now(tenant, { agentId, state, kind, retryAfter, message, reason }) {
  if (state === "clear") return h("p", null, badge("good", "Clear"), " The gate is not refusing this agent.");
  return [
    h("div", { class: "heading" },
      h("div", null, h("p", null, kindBadge(kind), " ", message), reason && note("Reason: ", h("bdi", null, reason))),
      releaseButton(tenant, agentId)),
    figures(["Time left in quarantine", countdown(retryAfter)]),
  ];
}

/** A flood is many events alike, so each stretch of refusals becomes one row, told by its oldest event. */
function stretches(events) {
  const rows = [];
  for (const event of events) {
    const newer = rows.at(-1);
    if (event.type === "dispatch.blocked_by_threat" && newer?.type === event.type && !newer.data.began) {
      Object.assign(newer, event, { times: newer.times + 1 });
    } else {
      rows.push({ ...event, times: 1, lastAt: event.at });
    }
  }
  return rows;
}

function history(events) {
  if (!events.length) return empty("Nothing on record", "This agent has never been quarantined, throttled or released.");
  return [
    table(stretches(events), (row) => row.seq,
      ["Time (UTC)", (row) => [time(row.at), moment(row.lastAt) !== moment(row.at) && note(`to ${moment(row.lastAt)}`)], "tight"],
      ["Event", (row) => typeBadge(row.type), "tight"],
      ["Times", (row) => count(row.times), "number"],
      ["Detail", (row) => row.data.message ?? facts(row.data, ["agent_id"])],
      ["Actor", (row) => id(actor(row.actor))]),
    events.length === HISTORY && note(`These are its latest ${HISTORY} events. Quarantines, below, counts them all.`),
  ];
}

function quarantines({ incidents }) {
  if (!incidents.length) return empty("No quarantine on record", "The chain holds none for this agent.");
  const why = ({ kind, message, reason, throttledBy }) => [
    kind === "spike" && message,
    reason && h("div", null, "Throttled by ", id(actor(throttledBy)), ": ", h("bdi", null, reason)),
  ];
  return table(incidents, (incident) => incident.firstSeq,
    ["Began (UTC)", (incident) => time(incident.beganAt), "tight"],
    ["Cause", (incident) => kindBadge(incident.kind), "tight"],
    ["Refused", (incident) => count(incident.attempts), "number"],
    ["Detail", why],
    ["Until (UTC)", ({ endsAt, releasedBy }) => [time(endsAt), releasedBy && note("released by ", id(actor(releasedBy)))]]);
}
