// How values are spelt. Money stays a string of digits, and every time is UTC, as the chain's are.

export const count = (number) => number.toLocaleString("en-US");

export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

/** Every digit that matters, and at least two places. */
export function money(amount) {
  const [whole, fraction = ""] = amount.split(".");
  return `${whole.replace(/\B(?=(\d{3})+$)/g, ",")}.${fraction.replace(/0+$/, "").padEnd(2, "0")}`;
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
