// All that a page shows is in its address, after the #, so any state can be linked to.

export function current() {
  const [view, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { view, state: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export function link(view, state = {}) {
  const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value));
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

/** The present address with some of its state changed. */
export function changed(changes) {
  const { view, state } = current();
  return link(view || "trends", { ...state, ...changes });
}

export const go = (changes) => location.assign(changed(changes));

/** As `go`, for small steps that the back button should pass over. */
export const slide = (changes) => location.replace(changed(changes));
