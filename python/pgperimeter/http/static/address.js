// The view and its parameters live in the URL's fragment, so Back, Reload and shared links work.

import { parameters } from "./api.js";

export function here() {
  const [view, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/);
  return { view, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** A link to a view, for the tenant now shown unless `query` names another. */
export function address(view, query = {}) {
  const search = parameters({ tenant: here().query.tenant, ...query }).toString();
  return `#/${view}${search && `?${search}`}`;
}

/** Changes some parameters of this view. */
export function amend(changes) {
  const { view, query } = here();
  location.hash = address(view, { ...query, ...changes });
}
