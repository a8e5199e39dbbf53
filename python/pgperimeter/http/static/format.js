// How values are spelt. Money stays a string of digits, and every time is UTC, as the chain's are.

export const count = (number) => number.toLocaleString("en-US");

export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

const fractionOf = (amount) => (amount.split(".")[1] ?? "").replace(/0+$/, "");

/** Every digit that matters, and at least `places` of them after the point. */
export const money = (amount, places = 2) =>
  `${amount.split(".")[0].replace(/\B(?=(\d{3})+$)/g, ",")}.${fractionOf(amount).padEnd(places, "0")}`;

/** Spells a field of these rows with as many places in each, so that their points line up. */
export function moneyIn(rows, field) {
  const places = Math.max(2, ...rows.map((row) => fractionOf(row[field]).length));
  return (row) => money(row[field], places);
}

const iso = (time) => new Date(time).toISOString();

export const moment = (time) => iso(time).slice(0, 19).replace("T", " ");

export const minute = (time) => moment(time).slice(0, 16);

export const hour = (time) => iso(time).slice(11, 16);

export const day = (time) =>
  new Date(time).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

/** Such as 4:59 or 23:59:59. */
export function timeLeft(milliseconds) {
  const seconds = Math.max(0, Math.ceil(milliseconds / 1000));
  const pad = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  const lead = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${pad(seconds / 60)}`;
  return `${lead}:${pad(seconds)}`;
}

/** The person or key behind an act, else the database role. */
export const actor = (sealed) => sealed?.on_behalf_of ?? sealed?.role ?? "";
