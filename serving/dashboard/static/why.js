// Why a post is in a view or not, by the rules that `feedloom trace` prints.

import { get, inTurn, repeat } from "./api.js";
import { fill, h, theirs } from "./dom.js";
import { freshness, trouble } from "./notices.js";

const REFRESH_MS = 5000;

const ruleRow = ({ rule, holds, detail }) =>
  h(
    "tr",
    {},
    h("td", {}, h("span", { class: `tag ${holds ? "good" : "bad"}` }, holds ? "holds" : "fails")),
    h("th", { scope: "row" }, rule),
    h("td", {}, theirs(detail)),
  );

function explanation(postId, found) {
  const summary = h("strong", {}, theirs(found.summary));
  const command = [h("code", {}, "feedloom trace"), " also shows its events."];
  return [
    h("div", { class: "facts" }, summary, freshness(found.freshness)),
    h("table", { "aria-label": "Rules" }, h("tbody", {}, found.rules.map(ruleRow))),
    h("p", { class: "muted" }, "Post ", h("code", {}, theirs(postId)), ". ", command),
  ];
}

/** `question` has the viewer, and the search, feed or For You if it is not about their home. */
export function why(postId, question, signal) {
  const element = h("div", { class: "why" }, h("p", { class: "muted" }, "Loading…"));
  const ask = async () =>
    fill(element, explanation(postId, await get(["trace", "posts", postId], question, signal)));
  repeat(signal, REFRESH_MS, ask, (problem) => fill(element, trouble(problem)));
  return element;
}

export function whyButton(postId, question, signal) {
  const [answer, nextSignal] = [h("div"), inTurn(signal)];
  const ontoggle = ({ target }) => {
    const own = nextSignal();
    answer.replaceChildren(target.open ? why(postId, question, own) : "");
  };
  return h("details", { ontoggle }, h("summary", {}, "Why?"), answer);
}
