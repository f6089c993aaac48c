// A paged list of posts that also watches for newer ones.

import { Problem, get, repeat } from "./api.js";
import { fill, h } from "./dom.js";
import { count, several } from "./format.js";
import { banner, freshness, outdated, trouble } from "./notices.js";
import { post } from "./posts.js";

const PAGE = 25;
const NEWS_MS = 3000;

function facts(page) {
  const { coverage: it } = page;
  const sources = it?.sources > 1 && [
    `${several(it.sources, "source")} · ${count(it.from_inbox)} from the inbox, `,
    `${count(it.from_pull)} pulled, ${count(it.filtered)} filtered`,
  ];
  return [h("small", {}, sources), freshness(page.freshness)];
}

/** `first` is the first page of `parts`. `reload` starts again from the top. */
export function feed({ parts, parameters, first, whenEmpty, reload }, signal) {
  const [bar, news, list, foot] = [h("div", { class: "facts" }), h("div"), h("div"), h("div")];
  const ask = (cursor) => get(parts, { ...parameters, limit: PAGE, cursor }, signal);

  // What a page on screen lacks stays missing, however well later reads go.
  const degraded = new Set();
  const tell = (it) =>
    fill(bar, facts({ ...first, freshness: { ...it, degraded: [...degraded] } }));

  function add(page) {
    for (const name of page.freshness.degraded) degraded.add(name);
    tell(page.freshness);
    const added = page.items.map(post);
    const hadFocus = foot.contains(document.activeElement);
    list.append(...added);
    const more = h("button", { class: "more", onclick: () => turn(page.next_cursor) }, "More");
    foot.replaceChildren(page.next_cursor ? more : list.children.length ? "" : whenEmpty);
    if (hadFocus) (added[0]?.querySelector("a") ?? more).focus({ preventScroll: true });
  }

  const failure = h("div");
  let isTurning = false;
  async function turn(cursor) {
    if (isTurning) return;
    isTurning = true;
    try {
      add(await ask(cursor));
      fill(failure);
    } catch (error) {
      if (error instanceof Problem) fill(failure, trouble(error));
      else if (!signal.aborted) throw error;
    }
    isTurning = false;
  }

  async function lookForNews() {
    const page = await ask(first.newer_cursor);
    const seen = new Set(first.items.map((it) => it.post_id));
    const newest = first.items[0]?.at ?? "";
    // A search has no newer cursor: its first page is compared with the one that is shown.
    const found = first.newer_cursor
      ? page.items
      : page.items.filter((it) => !seen.has(it.post_id) && it.at > newest);
    const text =
      found.length < PAGE ? `Show ${several(found.length, "new post")}` : "Show new posts";
    fill(news, found.length > 0 && h("button", { class: "news", onclick: reload }, text));
    tell(page.freshness);
  }

  function fail(problem) {
    fill(bar, outdated());
    fill(news, trouble(problem));
  }

  add(first);
  if (parameters.sort !== "top" && !first.ranking) {
    const watch = () => repeat(signal, NEWS_MS, lookForNews, fail);
    setTimeout(watch, NEWS_MS);
  }
  const sampled = "This reader follows very many accounts, and gets a sample of their posts.";
  const cause = first.ranking?.fallback?.replace("_", " ");
  const unranked = cause && banner("warn", `In order of time, not ranked: ${cause}.`);
  return [bar, first.lossy && banner("info", sampled), unranked, news, list, failure, foot];
}

export const firstPage = (parts, parameters, signal) =>
  get(parts, { ...parameters, limit: PAGE }, signal);
