// Fills a part of the page with what takes requests to make, or with why it could not be made.

import { Problem, inTurn, repeat } from "./api.js";
import { h } from "./dom.js";
import { trouble } from "./notices.js";

const AGAIN_MS = 3000;
const MAY_PASS = [0, 429, 503];

/**
 * Calls `make(signal, reload)` for the content, and again at each `reload`, which ends the signal.
 * `explain(problem)` gives what to show if that fails.
 */
export function loading(make, parent, explain = trouble) {
  const element = h("div", { class: "loading" }, h("p", { class: "muted" }, "Loading…"));
  const nextSignal = inTurn(parent);

  async function load() {
    const signal = nextSignal();
    const reload = () => signal.aborted || load();
    element.ariaBusy = "true";
    let content;
    try {
      content = await make(signal, reload);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) throw error;
      content = explain(error);
      if (MAY_PASS.includes(error.status)) setTimeout(reload, AGAIN_MS);
    }
    if (signal.aborted) return;
    const hadFocus = element.contains(document.activeElement);
    element.replaceChildren(...h("div", {}, content).childNodes);
    element.ariaBusy = "false";
    if (hadFocus) element.querySelector("a, button")?.focus({ preventScroll: true });
  }

  load();
  return element;
}

/** Reloads once `ask` gives something else than `shown` did. A failure is others' to tell of. */
export function reloadOnChange(ask, shown, reload, signal) {
  const essence = ({ freshness, ...rest }) => JSON.stringify(rest);
  const compare = async () => essence(await ask()) === essence(shown) || reload();
  const fail = (problem) => problem.status === 404 && reload();
  setTimeout(() => repeat(signal, AGAIN_MS, compare, fail), AGAIN_MS);
}
