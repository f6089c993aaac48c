// A paged list of posts that keeps itself true: what it shows, what is new, and how fresh it is.

import { Problem, inTurn, repeat } from "./api.js";
import { fill, h } from "./dom.js";
import { ago, count, several } from "./format.js";
import { onHealth } from "./health.js";
import { banner, empty, freshness, outdated, trouble } from "./notices.js";
import { shownPosts } from "./shown_posts.js";
import { listen } from "./stream.js";

const PAGE = 25;
const CHECK_MS = 3000;
const SAMPLED = "It draws on very many accounts, and has a sample of their posts.";
const UNCHECKED = "The posts are hidden until it is known which of them may still be shown.";

function origins({ coverage }) {
  if (!(coverage?.sources > 1)) return null;
  const { sources, from_inbox, from_pull, filtered } = coverage;
  const pulled = `${count(from_pull)} pulled, ${count(filtered)} filtered`;
  return `${several(sources, "source")} · ${count(from_inbox)} from the inbox, ${pulled}`;
}

const isBehind = ({ stale, degraded }) => stale || degraded.length > 0;
const nothingSoFar = () =>
  empty("Nothing so far", "This view is not up to date, so there may be posts that it lacks.");
const noneAmongThese = () => empty("Nothing so far", "There are more posts to look through.");

/**
 * Gives the list's parts. `reload` starts again from the top. A `source` has:
 *   read(parameters, signal)  gives a page
 *   viewer, whenEmpty         whose view it is, and what to say if it has no posts
 *   isRanked                  its order is not of time, so nothing is "new"
 *   probe                     parameters that make a read cheaper, when only its freshness is wanted
 *   stream, why               its stream, and its question for `trace`, if it has those
 */
export async function timeline(source, reload, signal) {
  const read = (parameters, own = signal) => source.read({ limit: PAGE, ...parameters }, own);
  const [first, readAt] = [await read({}), new Date().toISOString()];
  const posts = shownPosts(source, signal);
  const [bar, alerts, news] = ["facts", "alerts", "arrivals"].map((name) =>
    h("div", { class: name }),
  );
  const [failure, foot] = [h("div"), h("div")];
  // What a page on screen lacks stays missing, however well later reads go.
  const degraded = new Set();
  const arrived = new Set();
  let [latest, nextCursor, problem] = [null, null, null];

  const action = (text) => h("button", { class: "inline", onclick: reload }, text);

  function draw() {
    const known = latest && { ...latest, degraded: [...new Set([...degraded, ...latest.degraded])] };
    const ranked = source.isRanked && [`Ranked ${ago(readAt)} · `, action("Rank again")];
    fill(bar, h("small", {}, ranked || origins(first)), known ? freshness(known) : outdated());
    const isUnchecked = posts.element.inert && posts.size() > 0;
    fill(alerts, problem && trouble(problem), isUnchecked && banner("warn", UNCHECKED));

    const { hidden, passed } = posts.lost;
    const text = arrived.size < PAGE ? several(arrived.size, "new post") : "new posts";
    fill(
      news,
      arrived.size > 0 && h("button", { class: "news", onclick: reload }, `Show ${text}`),
      hidden > 0 && h("p", { class: "muted" }, `Taken out as deleted or hidden: ${count(hidden)}.`),
      passed > 0 && h("p", { class: "muted" }, action("Back to the first page")),
    );
    const isKnown = known && !isBehind(known);
    const whenEmpty = nextCursor ? noneAmongThese : isKnown ? source.whenEmpty : nothingSoFar;
    const more = nextCursor && h("button", { class: "more", onclick: turn }, "More");
    fill(foot, posts.size() === 0 && whenEmpty(), more);
  }

  function add(page) {
    for (const name of page.freshness.degraded) degraded.add(name);
    [latest, nextCursor] = [page.freshness, page.next_cursor];
    const hadFocus = foot.contains(document.activeElement);
    const [row] = posts.add(page.items);
    draw();
    if (hadFocus) row?.querySelector("a").focus({ preventScroll: true });
  }

  let isTurning = false;
  async function turn() {
    if (isTurning) return;
    isTurning = true;
    try {
      add(await read({ cursor: nextCursor }));
      fill(failure);
    } catch (error) {
      if (error instanceof Problem) fill(failure, trouble(error));
      else if (!signal.aborted) throw error;
    }
    isTurning = false;
  }

  /** Gives the freshness. */
  async function lookForNews(own) {
    const isEmpty = posts.size() === 0;
    const wanted = source.isRanked ? { ...source.probe, limit: 1 } : { cursor: first.newer_cursor };
    const before = [...arrived];
    const page = await read(isEmpty ? {} : wanted, own);
    if (isEmpty && page.items.length > 0) reload();
    if (isEmpty || source.isRanked) return page.freshness;
    for (const id of before) arrived.delete(id);
    // A search has no newer cursor: its first page is compared with the one that is shown.
    const isNew = ({ at }) => first.newer_cursor || at > (first.items[0]?.at ?? "");
    for (const item of page.items.filter(isNew)) arrived.add(item.post_id);
    return page.freshness;
  }

  async function check(own) {
    const [looked, rechecked] = await Promise.allSettled([lookForNews(own), posts.recheck(own)]);
    own.throwIfAborted();
    problem = rechecked.reason ?? looked.reason;
    if (problem && !(problem instanceof Problem)) throw problem;
    // Its feed was changed or deleted.
    if ([400, 404].includes(looked.reason?.status)) reload();
    posts.element.inert = Boolean(rechecked.reason);
    latest = problem ? null : looked.value;
    draw();
  }

  const handlers = {
    item({ post_id }) {
      if (arrived.size < PAGE) arrived.add(post_id);
      draw();
    },
    remove({ post_id }) {
      arrived.delete(post_id);
      posts.hide(post_id);
      draw();
    },
  };
  const stream = first.newer_cursor && source.stream?.(first.newer_cursor);
  const nextSignal = inTurn(signal);

  /** A tab out of view holds no stream, as a browser has only six connections to a server. */
  function watch(delayMs) {
    const own = nextSignal();
    if (document.hidden) return;
    if (stream) listen(stream, handlers, own);
    setTimeout(() => repeat(own, CHECK_MS, () => check(own)), delayMs);
  }

  function watchAgain() {
    latest = null;
    draw();
    watch(0);
  }

  document.addEventListener("visibilitychange", watchAgain, { signal });
  onHealth(signal, (health) => {
    if (!health.trouble) return;
    [latest, posts.element.inert] = [null, true];
    draw();
  });
  add(first);
  watch(CHECK_MS);

  const cause = first.ranking?.fallback?.replace("_", " ");
  const unranked = cause && banner("warn", `In order of time, not ranked: ${cause}.`);
  const sampled = first.lossy && banner("info", SAMPLED);
  return [bar, sampled, unranked, alerts, news, posts.element, failure, foot];
}
