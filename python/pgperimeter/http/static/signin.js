// Signing in.

import { credential } from "./api.js";
import { h, patch } from "./dom.js";
import { field, note, notice, textBox } from "./parts.js";

const UNKNOWN = "That is not a live key or session token.";

/** Why the API turned a credential away, in the console's words. */
export function whyRefused(error) {
  if (error.code === 403) return `${error.message}. An agent key can only launch runs, and cannot open the console.`;
  return error.code === 401 ? UNKNOWN : error.message;
}

/** A form that stores a credential and awaits `enter`. `problem` is why it is being shown again. */
export function signInForm(enter, problem) {
  const input = textBox({ type: "password", required: true });
  const alert = h("div", { role: "alert" }, problem && notice("bad", problem));
  const submit = h("button", { type: "submit", class: "primary" }, "Sign in");

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    const typed = input.value.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(typed)) return patch(alert, notice("bad", UNKNOWN)); // no header could carry it
    submit.ariaDisabled = "true";
    credential.set(typed);
    try {
      await enter();
    } catch (error) {
      credential.forget();
      patch(alert, notice("bad", whyRefused(error)));
      submit.ariaDisabled = null;
    }
  }

  return h("form", { class: "card stack", onsubmit },
    h("h1", null, "Sign in"),
    field("Admin key, operator key or session token", input),
    alert,
    submit,
    note("It is kept in this tab until you sign out or close it. Make a key with ",
      h("code", null, "pgperimeter key create"), "."));
}
