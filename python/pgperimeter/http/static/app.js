// The frame around the views: who is signed in, which tenant is shown, and whether the stores are up.

import { abuse } from "./abuse.js";
import { address, here } from "./address.js";
import { anomalies } from "./anomalies.js";
import { credential, get } from "./api.js";
import { audit } from "./audit.js";
import { h, patch } from "./dom.js";
import { poll } from "./live.js";
import { button, empty, heading, id, notice, select } from "./parts.js";
import { signInForm, whyRefused } from "./signin.js";
import { spend } from "./spend.js";

const VIEWS = [
  { path: "anomalies", title: "Anomaly Detection", show: anomalies },
  { path: "spend", title: "Spend", show: spend },
  { path: "audit", title: "Audit", show: audit },
  { path: "abuse", title: "Abuse review", show: abuse, acrossTenants: true },
];

const app = document.getElementById("app");
const brand = () =>
  h("span", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), h("span", null, "pgperimeter"));
let session = new AbortController();

function signOut(problem) {
  session.abort();
  credential.forget();
  document.title = "Sign in · pgperimeter";
  patch(document.getElementById("toast"));
  app.replaceChildren(h("main", { class: "entrance stack" }, brand(), signInForm(enter, problem)));
  app.querySelector("input").focus();
}

async function allTenants() {
  const tenants = [];
  for (let after = ""; after !== null; ) {
    const page = await get("v1/platform/tenants", { after });
    tenants.push(...page.tenants);
    after = page.nextAfter;
  }
  return tenants;
}

/** What an outage means for launches, or null if there is none. */
async function outage() {
  const stores = await get("readyz").catch((error) => error.body ?? {});
  if (stores.postgres === "down") {
    return notice("bad", "PostgreSQL is down: nothing is admitted", "The console recovers when the database does.");
  }
  const holding = "The rate, breaker and budget gates in PostgreSQL still hold.";
  if (stores.redis === "down") {
    return notice("bad", "Redis is down: the gate is open", `No quarantine or throttle is enforced. ${holding}`);
  }
  if (stores.redis === "off") {
    return notice("warn", "The quarantine gate is off", `This gateway has no Redis URL. ${holding}`);
  }
  return null;
}

/** Shows the console to the stored credential, or throws. */
async function enter() {
  const me = await get("v1/admin/me");
  const isOperator = me.role === "operator";
  const tenants = isOperator ? await allTenants() : [me.tenantId];
  const views = VIEWS.filter((view) => isOperator || !view.acrossTenants);
  session = new AbortController();
  const { signal } = session;

  const nav = h("nav", { "aria-label": "Views" });
  const banner = h("div", { role: "alert" });
  const main = h("main", { class: "stack", tabindex: -1 });
  const picker = select({ onchange: switchTenant }, tenants.map((tenant) => [tenant, tenant]));
  app.replaceChildren(
    button("Skip to content", () => main.focus(), { class: "skip" }),
    h("header", null,
      h("div", { class: "bar" },
        brand(),
        nav,
        h("label", { class: "tenant" }, h("span", null, "Tenant"), isOperator ? picker : id(me.tenantId)),
        h("span", { class: "role", title: me.actor }, me.role),
        button("Sign out", () => signOut()))),
    h("div", { class: "sheet stack" }, banner, main));

  function switchTenant() {
    const { view, query } = here();
    location.hash = address(view, { tenant: picker.value, hours: query.hours });
  }

  let visit = new AbortController();
  function show() {
    visit.abort();
    visit = new AbortController();
    const { view: path, query } = here();
    const view = views.find((each) => each.path === path) ?? views[0];
    const tenant = query.tenant ?? tenants[0];
    const focused = main.contains(document.activeElement) ? document.activeElement : null;
    document.title = `${view.title} · pgperimeter`;
    app.querySelector("dialog")?.close();
    picker.value = tenant;
    patch(nav, views.map((each) => h("a", { href: address(each.path), "aria-current": each === view && "page" }, each.title)));
    main.replaceChildren(...(tenant
      ? view.show({ tenant, query, isOperator, signal: AbortSignal.any([signal, visit.signal]) })
      : [heading(view.title), empty("There is no tenant yet", "Make one with perimeter.create_tenant, then reload.")]));
    // A control that changed the address is made anew with its view, and is known again by its id.
    if (focused) (document.getElementById(focused.id) ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", show, { signal });
  addEventListener("unauthenticated", () => signOut("Your key was revoked, or your session has ended."), { signal });
  poll(signal, 5, async (isWanted) => {
    const warning = await outage();
    if (isWanted()) patch(banner, warning);
  });
  show();
  main.focus({ preventScroll: true });
}

/** After a reload. An outage does not cost the credential. */
function resume() {
  enter().catch((error) => {
    if ([401, 403].includes(error.code)) return signOut(whyRefused(error));
    const problem = notice("bad", error.message, "You are still signed in.", button("Try again", resume));
    app.replaceChildren(h("main", { class: "entrance stack" }, brand(), h("div", { role: "alert" }, problem)));
  });
}

if (credential.get()) resume();
else signOut();
