// Denying a story, and taking that back. A key that may not do so is shown none of it.

import { Problem, get, send } from "./api.js";
import { fill, h, theirs } from "./dom.js";

const PATH = ["admin", "trends", "denied"];

/** The board should be drawn again `onAllowed`, and read again `onChange`. */
export function denials(signal, { onAllowed, onChange }) {
  const toast = h("div", { class: "toast", role: "status" });
  const [summary, list] = [h("summary"), h("ul")];
  const element = h("details", { class: "denied", hidden: true }, summary, list);
  let mayDeny = false;

  const button = (text, term, onclick) => {
    const label = `${text} ${term}`;
    return h("button", { class: "quiet", "aria-label": label, "data-key": label, onclick }, text);
  };
  const entry = ({ term, source, reason }) =>
    h(
      "li",
      {},
      h("span", {}, theirs(term), " ", reason && h("small", {}, theirs(reason))),
      source === "policy"
        ? button("Allow", term, () => allow(term))
        : h("small", {}, "by a setting"),
    );
  const tell = (message, ...actions) => {
    const close = h("button", { class: "quiet", onclick: () => fill(toast) }, "Close");
    toast.replaceChildren(message, ...actions, close);
    toast.querySelector("button").focus();
  };

  // Each reading is audited, so there is one at first and one after each change.
  async function read() {
    const { items } = await get(PATH, {}, signal);
    mayDeny = true;
    element.hidden = !items.length;
    fill(summary, `Denied stories (${items.length})`);
    fill(list, items.map(entry));
  }
  const orElse = (onProblem) => (error) => {
    if (signal.aborted) return;
    if (!(error instanceof Problem)) throw error;
    onProblem(error);
  };
  const change = (method, term, ...news) =>
    send(method, [...PATH, term], {}, undefined, signal).then(
      () => {
        tell(...news);
        onChange();
        return read().catch(orElse(() => (element.hidden = true)));
      },
      orElse((problem) => tell(says(term, `: that may not have worked. ${problem.message}`))),
    );
  const says = (term, words) => h("p", {}, h("strong", {}, theirs(term)), words);
  const allow = (term) => change("DELETE", term, says(term, " may trend again."));
  const deny = (term) => {
    const undo = h("button", { class: "primary", onclick: () => allow(term) }, "Undo");
    return change("PUT", term, says(term, " is denied, with its story, on every board."), undo);
  };

  let isKnown = false;
  /** Finds out what the key may do, unless it has. An outage leaves that open. */
  const learn = () => {
    if (isKnown) return;
    isKnown = true;
    read().then(
      onAllowed,
      orElse(({ status }) => (isKnown = ![0, 429, 503].includes(status))),
    );
  };
  return {
    element,
    toast,
    learn,
    button: (term) => mayDeny && button("Deny", term, () => deny(term)),
  };
}
