// The pieces that views are made of. A tone is good, warn, bad or plain.

import { amend } from "./address.js";
import { h } from "./dom.js";
import { moment } from "./format.js";

/** Someone else's words, set apart so that they cannot reorder the text around them. */
export const id = (text) => h("bdi", { class: "id" }, text);

export const time = (at) => h("time", { datetime: at }, moment(at));

export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

export const note = (...content) => h("div", { class: "note" }, content);

export const actions = (...buttons) => h("div", { class: "actions" }, buttons);

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", key: text, onclick, ...attributes }, text);

export const field = (label, control) => h("label", { class: "field" }, h("span", null, label), control);

/** `choices` are pairs of value and text. */
export const select = (attributes, choices, chosen) =>
  h("select", attributes, choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));

export const textBox = (attributes) =>
  h("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

export const heading = (title, lead, ...tools) =>
  h("div", { class: "heading" }, h("div", null, h("h1", null, title), h("p", null, lead)), actions(tools));

export const card = (title, ...content) =>
  h("section", { class: "card stack", "aria-label": title, tabindex: -1, key: title }, h("h2", null, title), content);

export const columns = (...cards) => h("div", { class: "columns" }, cards);

export const empty = (title, text) => h("div", { class: "empty" }, h("strong", null, title), h("p", null, text));

export const notice = (tone, title, text, ...more) =>
  h("div", { class: `notice ${tone}` }, h("div", null, h("strong", null, title), text && h("p", null, text)), more);

/** Headline figures, from pairs of label and value. */
export const figures = (...pairs) =>
  h("dl", { class: "figures" }, pairs.map(([label, value]) => h("div", null, h("dt", null, label), h("dd", null, value))));

/**
 * A table of `rows`. A column is `[title, row => content, class]`, and `keyOf` names a row across refreshes.
 * On a phone, the rows of one with more than four columns become labelled lists.
 */
export function table(rows, keyOf, ...layout) {
  const head = layout.map(([title, , kind]) => h("th", { scope: "col", class: kind }, h("span", null, title)));
  const cells = (row) => layout.map(([title, show, kind]) =>
    h("td", { class: kind, "data-title": title }, h("div", null, show(row))));
  return h("table", { class: layout.length > 4 && "folding" },
    h("thead", null, h("tr", null, head)),
    h("tbody", null, rows.map((row) => h("tr", { key: keyOf(row) }, cells(row)))));
}

const PERIODS = [["24", "Last 24 hours"], ["168", "Last 7 days"], ["720", "Last 30 days"]];

export function periodPicker(hours) {
  const onchange = (event) => amend({ hours: event.target.value });
  return select({ id: "period", "aria-label": "Period", onchange }, PERIODS, hours);
}
