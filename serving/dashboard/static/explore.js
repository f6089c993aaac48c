// Any account's home and posts, and search as that account sees it.

import { Problem, get, inTurn } from "./api.js";
import { fill, h } from "./dom.js";
import { feed, firstPage } from "./feed.js";
import { choices, empty, trouble } from "./notices.js";
import { changed, current, go } from "./route.js";

const EVERYTHING = "since:0001-01-02";
const SYNTAX = {
  '"black cat"': "a phrase",
  "cat OR dog": "either",
  "cat -dog": "without",
  "cat*": "a prefix",
  "#tag @name $CASH": "exactly that",
  "from:ada to:bo": "by, or in reply to",
  "lang:en": "in a language",
  "since:2026-01-05": "and until:",
  "has:link is:reply": "and has:media",
  "url:example.com": "links to a site",
};

async function accountId(given, signal) {
  if (!given?.startsWith("@")) return given;
  try {
    return (await get(["handles", given], {}, signal)).account_id;
  } catch (error) {
    if (error.status === 404) return given; // An id may start with @ too.
    throw error;
  }
}

function request(tab, id, { q, sort }) {
  if (tab === "search") {
    const hint =
      sort === "relevance"
        ? "Phrases, tags and filters must all match. Try plain words."
        : "Words are ANDed, and must match whole. Try fewer, `prefix*`, or Relevance.";
    const whenEmpty = q
      ? empty("No matches", hint)
      : empty("No posts yet", "Add some with `feedloom ingest FILE` or `POST /v1/events`.");
    return { parts: ["search"], parameters: { q: q || EVERYTHING, sort, viewer: id }, whenEmpty };
  }
  const advice = "Check the id, which is case-sensitive, or give a handle as `@name`.";
  const parameters = tab === "posts" ? { viewer: id, include_reposts: true } : {};
  const whenEmpty = empty(tab === "home" ? "This home is empty" : "No posts", advice);
  return { parts: ["users", id, tab], parameters, whenEmpty };
}

function pointer(query, position) {
  const points = [...query];
  const [before, after] = [points.slice(0, position), points.slice(position + 1)];
  const place = h("mark", {}, points[position] ?? " ");
  return h("pre", { class: "pointer" }, before.join(""), place, after.join(""));
}

export function explore(root, signal) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const account = h("input", { placeholder: "An id, or @handle", ...plain });
  const query = h("input", { type: "search", placeholder: "Words or #tags", ...plain });
  const form = (label, input, action, changes) => {
    const onsubmit = (event) => {
      event.preventDefault();
      const before = location.hash;
      go(changes(input.value.trim()));
      if (location.hash === before) show(current().state);
    };
    return h(
      "form",
      { onsubmit },
      h("label", { class: "field" }, label, input),
      h("button", {}, action),
    );
  };
  const [tabs, results] = [h("div", { class: "tabs" }), h("div", { class: "results" })];
  const help = Object.entries(SYNTAX).map(([example, meaning]) => [
    h("dt", {}, h("code", {}, example)),
    h("dd", {}, meaning),
  ]);
  const subtitle = "See what any account sees. Choose a name in a post to open its home.";
  root.append(
    h("div", { class: "title" }, h("div", {}, h("h1", {}, "Explore"), h("p", {}, subtitle))),
    h(
      "div",
      { class: "explore" },
      h(
        "aside",
        { class: "card" },
        form("Account", account, "Open", (it) => ({ account: it, id: null, tab: null })),
        form("Search", query, "Find", (it) => ({ q: it, tab: "search" })),
        h("dl", { class: "syntax" }, help),
      ),
      h("section", { class: "card", "aria-label": "Posts" }, tabs, results),
    ),
  );
  const nextSignal = inTurn(signal);

  async function load(tab, state) {
    const own = nextSignal();
    const hadFocus = results.contains(document.activeElement);
    results.ariaBusy = "true";
    try {
      const wanted = request(
        tab,
        state.id ? state.account : await accountId(state.account, own),
        state,
      );
      const first = await firstPage(wanted.parts, wanted.parameters, own);
      const parts = feed({ ...wanted, first, reload: () => load(tab, state) }, own);
      results.replaceChildren(...parts.filter(Boolean));
    } catch (error) {
      if (own.aborted) return;
      if (!(error instanceof Problem)) throw error;
      const place = error.position === undefined ? "" : pointer(state.q, error.position);
      const again = h("button", { class: "more", onclick: () => load(tab, state) }, "Try again");
      results.replaceChildren(trouble(error), error.status === 400 ? place : again);
    }
    results.ariaBusy = "false";
    if (hadFocus) results.querySelector("a, button")?.focus({ preventScroll: true });
  }

  function show(state) {
    const own = { home: "Home", "for-you": "For You", posts: "Posts" };
    const names = { ...(state.account && own), search: "Search" };
    const tab = Object.hasOwn(names, state.tab) ? state.tab : Object.keys(names)[0];
    if (!state.q) names.search = "Everyone";
    account.value = state.account ?? "";
    query.value = state.q ?? "";
    const option = ([name, text]) => [text, changed({ tab: name }), name === tab];
    const orders = [
      ["Latest", changed({ sort: null }), !state.sort || state.sort === "latest"],
      ["Top", changed({ sort: "top" }), state.sort === "top"],
      ["Relevance", changed({ sort: "relevance" }), state.sort === "relevance"],
    ];
    const kinds = choices("Timeline", Object.entries(names).map(option));
    fill(tabs, kinds, tab === "search" && choices("Order", orders));
    load(tab, state);
  }
  return show;
}
