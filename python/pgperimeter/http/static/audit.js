// Audit: the tenant's chain, to search, verify and export.

import { address, amend } from "./address.js";
import { download, get } from "./api.js";
import { h, patch } from "./dom.js";
import { TONES, facts, typeBadge } from "./events.js";
import { actor, count, plural } from "./format.js";
import { live, refresh } from "./live.js";
import { actions, button, card, empty, field, heading, id, note, notice, table, textBox, time } from "./parts.js";

const PAGE = 50;
const MOST_REQUESTS = 20; // for one page, before the reader is asked whether to go on

export function audit({ tenant, query, signal }) {
  const outcome = h("div", { role: "status" });
  let isBusy = false;
  const task = (text, work) => button(text, async () => {
    if (isBusy) return;
    isBusy = true;
    const progress = (message) => patch(outcome, notice("plain", message));
    const failed = (error) => notice("bad", `${text} did not finish`, error.message);
    patch(outcome, await work(tenant, signal, progress).catch(failed));
    isBusy = false;
  });
  return [
    heading("Audit", "Every decision, ending and admin act, sealed in one hash chain.",
      task("Verify chain", verify), task("Export", exportChain)),
    outcome,
    // Rows that moved while they were being read would help nobody, so this list refreshes on request.
    card("Events", filters(query), live(signal, 0, () => search(tenant, query, signal), (page) => events(page, query))),
  ];
}

async function verify(tenant, signal, progress) {
  let good = 0;
  let stretch;
  do {
    signal.throwIfAborted();
    progress(`Verifying… ${plural(good, "event")} so far`);
    stretch = await get("v1/admin/audit/verify", { tenant, afterSeq: stretch?.nextAfterSeq });
    good += stretch.events;
  } while (stretch.nextAfterSeq);
  if (!stretch.ok) {
    const text = `That event was altered or is missing. ${plural(good, "event")} before it verified.`;
    return notice("bad", `The chain is broken at event ${stretch.brokenAt}`, text);
  }
  return notice("good", `The chain is intact: ${plural(good, "event")} verified`, [
    "Its head is ", id(stretch.head), ". Only a signed checkpoint can show that the whole chain was not rewritten.",
  ]);
}

async function exportChain(tenant, signal, progress) {
  progress("Exporting…");
  const href = URL.createObjectURL(await download("v1/admin/audit/export", { tenant }, signal));
  signal.addEventListener("abort", () => URL.revokeObjectURL(href));
  const name = `${tenant.replace(/[^\w-]+/g, "_").slice(0, 80)}-audit.jsonl`;
  h("a", { href, download: name }).click();
  return notice("good", "The whole chain is exported", [
    "Check ", id(name), " anywhere, with ", h("code", null, "pgperimeter audit verify"), ".",
  ]);
}

function filters({ type, agent, containing }) {
  function onsubmit(event) {
    event.preventDefault();
    const typed = Object.fromEntries(new FormData(event.target));
    const shown = location.hash;
    amend({ ...typed, type: typed.type.trim().toLowerCase(), containing: typed.containing.trim(), before: null });
    if (location.hash === shown) refresh();
  }
  const box = (name, value, more) => textBox({ id: `filter-${name}`, name, value, ...more });
  return h("form", { class: "fields", role: "search", onsubmit },
    field("Type", box("type", type, { list: "event-types", placeholder: "Any" })),
    h("datalist", { id: "event-types" }, Object.keys(TONES).map((value) => h("option", { value }))),
    field("Agent", box("agent", agent, { placeholder: "Any" })),
    field("Containing", box("containing", containing, { placeholder: "A user, run id or actor" })),
    actions(
      h("button", { id: "filter", class: "primary" }, "Filter"),
      (type || agent || containing) && h("a", { href: address("audit"), class: "button" }, "Clear")));
}

/** One page. Each request reads a bounded stretch of the chain, so a rare event can take several. */
async function search(tenant, { type, agent, containing, before }, signal) {
  const found = [];
  let beforeSeq = before;
  for (let asked = 0; asked < MOST_REQUESTS && found.length < PAGE && beforeSeq !== null; asked++) {
    signal.throwIfAborted();
    const page = await get("v1/admin/audit", { tenant, type, agent, containing, beforeSeq, limit: PAGE - found.length });
    found.push(...page.events);
    beforeSeq = page.nextBeforeSeq;
  }
  return { found, beforeSeq };
}

const detail = (event) =>
  h("details", null,
    h("summary", null, h("span", { class: "unseen" }, `Event ${event.seq} `), facts(event.data, ["run_id", "key_id", "message"])),
    h("pre", null, JSON.stringify({ actor: event.actor, data: event.data, hash: event.hash }, null, 2)));

function events({ found, beforeSeq }, query) {
  const link = (text, before) => h("a", { href: address("audit", { ...query, before }), class: "button" }, text);
  const reach = beforeSeq ? `Searched back to event ${beforeSeq}.` : "There are no older events that match.";
  return [
    found.length
      ? table(found, (event) => event.seq,
        ["Seq", (event) => String(event.seq), "number tight"],
        ["Time (UTC)", (event) => time(event.at), "tight"],
        ["Type", (event) => typeBadge(event.type), "tight"],
        ["Detail", detail, "wide"],
        ["Actor", (event) => id(actor(event.actor))])
      : empty("No event matches", "An agent's id must match exactly, in letter case too."),
    h("div", { class: "heading" },
      note(`${count(found.length)} shown, newest first. ${reach}`),
      actions(query.before ? link("Newest", null) : button("Refresh", refresh), beforeSeq && link("Older", beforeSeq))),
  ];
}
