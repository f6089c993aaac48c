// Any account's home, For You and posts, and search and feeds as that account sees them.

import { inTurn } from "./api.js";
import { fill, h } from "./dom.js";
import { feedBuilder } from "./feed_builder.js";
import { feedHeading, feedList, readFeed } from "./feeds.js";
import { loading, reloadOnChange } from "./loading.js";
import { choices, trouble } from "./notices.js";
import { changed, current, go } from "./route.js";
import * as sources from "./sources.js";
import { timeline } from "./timeline.js";
import { findAccount, noSuchAccount, viewingAs } from "./viewer.js";
import { why } from "./why.js";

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
const SOURCES = {
  home: sources.home,
  "for-you": sources.forYou,
  posts: sources.posts,
  search: sources.search,
};

function pointer(query, position) {
  const points = [...query];
  const [before, after] = [points.slice(0, position), points.slice(position + 1)];
  const place = h("mark", {}, points[position] ?? " ");
  return h("pre", { class: "pointer" }, before.join(""), place, after.join(""));
}

/** About the post that the address names, if it names one. */
function answerAbout(postId, question, signal) {
  const close = h("a", { href: changed({ post: null }) }, "Close");
  const heading = h("div", { class: "facts" }, h("h2", {}, "Why is it here, or not?"), close);
  return postId && h("div", { class: "asked" }, heading, why(postId, question, signal));
}

function postsOf(source, state, signal) {
  const explain = (problem) => [
    trouble(problem),
    problem.position !== undefined && pointer(state.q, problem.position),
  ];
  return [
    answerAbout(state.post, source.why ?? { viewer: source.viewer }, signal),
    loading((own, reload) => timeline(source, reload, own), signal, explain),
  ];
}

function feedsTab(viewer, state, drafts, signal) {
  if (state.edit || !state.feed) {
    const main = state.edit ? feedBuilder(state.feed, viewer, drafts, signal) : feedList(signal);
    return [answerAbout(state.post, { viewer }, signal), main];
  }
  return loading(async (own, reload) => {
    const document = await readFeed(state.feed, own);
    reloadOnChange(() => readFeed(state.feed, own), document, reload, own);
    return [feedHeading(document), postsOf(sources.feed(document, viewer), state, own)];
  }, signal);
}

function tabsOf(state) {
  const own = state.account && { home: "Home", "for-you": "For You", posts: "Posts" };
  const names = { ...own, search: state.q ? "Search" : "Everyone", feeds: "Feeds" };
  const tab = Object.hasOwn(names, state.tab) ? state.tab : Object.keys(names)[0];
  const to = (name) => changed({ tab: name, feed: null, edit: null });
  const kinds = Object.entries(names).map(([name, text]) => [text, to(name), name === tab]);
  const orders = [
    ["Latest", changed({ sort: null }), !state.sort || state.sort === "latest"],
    ["Top", changed({ sort: "top" }), state.sort === "top"],
    ["Relevance", changed({ sort: "relevance" }), state.sort === "relevance"],
  ];
  return [tab, [choices("Timeline", kinds), tab === "search" && choices("Order", orders)]];
}

export function explore(root, signal) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const inputs = {
    account: h("input", { placeholder: "An id, or @handle", ...plain }),
    q: h("input", { type: "search", placeholder: "Words or #tags", ...plain }),
    post: h("input", { placeholder: "Here, or not here?", ...plain }),
  };

  /** Every button takes all that is typed. `tabAfter(tab)` says where it leads. */
  function form(label, name, action, tabAfter) {
    const onsubmit = (event) => {
      event.preventDefault();
      const [{ state }, before, changes] = [current(), location.hash, {}];
      for (const [key, { value }] of Object.entries(inputs)) {
        if (value !== (state[key] ?? "")) changes[key] = value.trim();
      }
      go({ ...changes, ...("account" in changes && { id: null }), tab: tabAfter(state.tab) });
      if (location.hash === before) show(current().state);
    };
    const field = h("label", { class: "field" }, label, inputs[name]);
    return h("form", { onsubmit }, field, h("button", {}, action));
  }

  const [tabs, results] = [h("div", { class: "tabs" }), h("div", { class: "results" })];
  const card = h("section", { class: "card", "aria-label": "Posts" }, tabs, results);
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
        form("Account", "account", "Open", (tab) => (tab === "feeds" ? tab : null)),
        form("Search", "q", "Find", () => "search"),
        form("Post id", "post", "Trace", (tab) => tab),
        h("dl", { class: "syntax" }, help),
      ),
      card,
    ),
  );
  // By feed id, so that a look at something else loses no edit.
  const drafts = new Map();

  async function content(tab, state, own, reload) {
    const find = () => findAccount(state.account, state.id, own);
    const account = state.account && (await find());
    if (account) reloadOnChange(find, account, reload, own);
    if (account?.status === "unknown" && !state.id) return noSuchAccount(state.account, account);
    return [
      viewingAs(account),
      tab === "feeds"
        ? feedsTab(account?.account_id, state, drafts, own)
        : postsOf(SOURCES[tab](account, state), state, own),
    ];
  }

  const nextSignal = inTurn(signal);
  function show(state) {
    const [tab, links] = tabsOf(state);
    const [isFirst, hadFocus] = [!results.firstChild, results.contains(document.activeElement)];
    for (const [name, input] of Object.entries(inputs)) input.value = state[name] ?? "";
    fill(tabs, links);
    results.replaceChildren(loading((...made) => content(tab, state, ...made), nextSignal()));
    if (hadFocus) tabs.querySelector("[aria-current]").focus({ preventScroll: true });
    // New results are read from their start, which on a phone is below the forms.
    const { top } = card.getBoundingClientRect();
    if (isFirst) scrollTo(0, 0);
    else if (top < 0 || top > innerHeight / 2) card.scrollIntoView();
  }
  return show;
}
