// Asking before an act, and telling how it went.

import { h, patch } from "./dom.js";
import { refresh } from "./live.js";
import { actions, button, notice } from "./parts.js";

const TOAST_MS = 8000;
let toastTimer;

function toast(message) {
  const element = document.getElementById("toast");
  patch(element, h("p", null, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(element), TOAST_MS);
}

/**
 * Opens a modal dialog. On `verb`, awaits `act(fields)` and announces the message that it returns.
 * A failure is shown in the dialog, which keeps what was typed.
 */
export function confirmAct({ title, text, fields, verb, act }) {
  const alert = h("div", { role: "alert" });
  const submit = h("button", { type: "submit", class: "primary" }, verb);
  const form = h("form", { class: "stack", onsubmit },
    h("h2", { id: "dialog-title" }, title),
    h("p", { id: "dialog-text" }, text),
    fields,
    alert,
    actions(button("Cancel", () => dialog.close()), submit));
  const labels = { "aria-labelledby": "dialog-title", "aria-describedby": "dialog-text" };
  const dialog = h("dialog", { ...labels, onclose }, form);

  function onclose() {
    dialog.remove();
    // The button that opened it may have gone with its row.
    if (document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true"; // `disabled` would drop the keyboard's focus
    try {
      const message = await act(Object.fromEntries(new FormData(form)));
      dialog.close();
      toast(message);
    } catch (error) {
      if (dialog.open) patch(alert, notice("bad", error.message));
      else toast(`${verb} failed: ${error.message}`);
    }
    submit.ariaDisabled = null;
    refresh();
  }

  document.getElementById("app").append(dialog);
  dialog.showModal();
}
