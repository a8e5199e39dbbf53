// Spend: the recent past, and the breaker and budgets now.

import { get, post } from "./api.js";
import { barChart, legend, meter } from "./charts.js";
import { confirmAct } from "./dialog.js";
import { h } from "./dom.js";
import { count, minute, moment, money, moneyIn, plural } from "./format.js";
import { live } from "./live.js";
import { badge, button, card, columns, empty, figures, heading, id, note, periodPicker, table, time } from "./parts.js";

export function spend({ tenant, query: { hours = "24" }, signal }) {
  const load = (path, query) => () => get(`v1/admin/${path}`, { tenant, ...query });
  return [
    heading("Spend", "Exact amounts, in your own currency. Times are UTC.", periodPicker(hours)),
    card("Breaker", live(signal, 5, load("circuit"), (circuit) => breaker(tenant, circuit))),
    card("Budgets", live(signal, 10, load("budgets"), budgets)),
    live(signal, 30, load("spend", { hours }), (report) => [
      columns(card("Spend over time", spendChart(report)), card("Refusals over time", refusalChart(report))),
      columns(
        card("Top users", spenders("User", report.users, report.spent)),
        card("Top agents", spenders("Agent", report.agents, report.spent))),
    ]),
    live(signal, 30, load("refusals", { hours }), ({ refused, shadow }) =>
      columns(card("Refusals by reason", refusals(refused)), card("Shadow mode would have refused", shadowed(shadow)))),
  ];
}

function breaker(tenant, circuit) {
  const reset = () => confirmAct({
    title: "Reset the breaker?",
    text: ["This closes the breaker of ", id(tenant), " and zeroes its window, so a whole window's spend can be " +
      "admitted again. Budgets do not change. The reset is sealed in your name."],
    verb: "Reset",
    act: () => post("v1/admin/circuit/reset", { tenant }).then(() => "The breaker is reset."),
  });
  const tone = circuit.isOpen ? "bad" : "spent";
  const axis = (used, ceiling, format) => ceiling === null
    ? [format(used), h("small", null, " no ceiling")]
    : [format(used), h("small", null, ` of ${format(ceiling)}`), meter(ceiling, [tone, used])];
  const state = circuit.isOpen
    ? [badge("bad", "Open"), ` Tripped until ${moment(circuit.openUntil)} UTC.`]
    : [badge("good", "Closed"), ` This window ends at ${minute(circuit.resetsAt)} UTC.`];
  return [
    h("div", { class: "heading" },
      h("p", null, state, circuit.shadow && " The tenant is in shadow mode, so the breaker refuses nothing."),
      button("Reset breaker", reset, { class: circuit.isOpen && "primary" })),
    figures(
      ["Window spend", axis(circuit.spend, circuit.windowSpend, money)],
      ["Window launches", axis(circuit.launches, circuit.windowLaunches, count)],
      ["Open runs", [count(circuit.openRuns), h("small", null, ` (${count(circuit.queuedRuns)} queued)`)]],
      ["Held by open runs", money(circuit.held)]),
  ];
}

function budgets({ budgets: balances }) {
  if (!balances.length) return empty("No budget is set", "An operator can set one with perimeter.set_budget.");
  const whose = ({ scope, subject, perSubject }) =>
    subject ? [`${scope} `, id(subject)] : subject === "" ? "no agent" : perSubject ? `each ${scope}` : "whole tenant";
  const name = (budget) => [
    h("bdi", { class: "name" }, budget.name), " ", budget.shadow && badge("plain", "shadow"),
    note(whose(budget), budget.period === "total" ? ", in total" : `, per ${budget.period}`),
  ];
  const used = ({ amount, spent, held, remaining }) => meter(amount, [remaining > 0 ? "spent" : "bad", spent], ["held", held]);
  const shortened = [...Map.groupBy(balances, (budget) => budget.name).values()].filter((rows) => rows[0].subjects > rows.length);
  return [
    table(balances, (budget) => JSON.stringify([budget.name, budget.subject]),
      ["Budget", name],
      ["Used", used, "gauge"],
      ...["Spent", "Held", "Remaining", "Amount"].map((title) => [title, moneyIn(balances, title.toLowerCase()), "number"]),
      ["Resets", (budget) => (budget.resetsAt ? minute(budget.resetsAt) : "never"), "number"]),
    legend(["spent", "Spent"], ["held", "Held by open runs"], ["bad", "Nothing remains"]),
    shortened.map(([{ name, scope, subjects }, ...others]) =>
      note(h("bdi", null, name), ` shows the fullest ${others.length + 1} of ${plural(subjects, scope)}.`)),
  ];
}

const since = (steps) => `since ${minute(steps[0].startsAt)} UTC`;

function spendChart({ spent, runs, steps }) {
  if (!runs && !Number(spent)) return empty("Nothing was spent", `No run was charged ${since(steps)}.`);
  const series = [{ name: "Spent", tone: "spent", field: "spent", show: moneyIn(steps, "spent") }];
  return [
    figures(["Spent", money(spent)], ["Runs", count(runs)]),
    barChart({ summary: `Bar chart: ${money(spent)} spent ${since(steps)}`, steps, series, finest: 1e-9 }),
  ];
}

function refusalChart({ refused, blocked, steps }) {
  if (!refused && !blocked) return empty("Nothing was refused", `Every launch ${since(steps)} was admitted.`);
  const series = [
    { name: "By a limit", tone: "warn", field: "refused", show: (step) => count(step.refused) },
    { name: "By quarantine", tone: "bad", field: "blocked", show: (step) => count(step.blocked) },
  ];
  return [
    figures(["By a limit", count(refused)], ["By quarantine", count(blocked)]),
    barChart({ summary: `Bar chart: ${plural(refused + blocked, "refusal")} ${since(steps)}`, steps, series, finest: 1 }),
  ];
}

function spenders(title, rows, total) {
  if (!rows.length) return empty(`No ${title.toLowerCase()} has spent`, "Spend is booked when a run ends.");
  return table(rows, (row) => row.subject,
    [title, (row) => (row.subject === null ? note("no agent") : id(row.subject))],
    ["Share", (row) => meter(total, ["spent", row.spent]), "gauge optional"],
    ["Runs", (row) => count(row.runs), "number"],
    ["Spent", moneyIn(rows, "spent"), "number"]);
}

const byReason = (rows, lastColumn) =>
  table(rows, (row) => `${row.reason} ${row.budget}`,
    ["Reason", (row) => [h("code", null, row.reason), row.budget && note("budget ", h("bdi", null, row.budget))]],
    ["Launches", (row) => count(row.launches), "number"],
    lastColumn);

function refusals(rows) {
  if (!rows.length) return empty("No limit refused a launch", "Quarantines are listed under Anomaly Detection.");
  return byReason(rows, ["Latest", (row) => time(row.lastAt), "number loose"]);
}

function shadowed(rows) {
  if (!rows.length) return empty("Nothing", "Launches that pass only because a limit is in shadow mode are counted here.");
  return byReason(rows, ["Went on to cost", moneyIn(rows, "cost"), "number"]);
}
