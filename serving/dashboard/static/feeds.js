// The saved feeds.

import { get } from "./api.js";
import { h, theirs } from "./dom.js";
import { ago } from "./format.js";
import { loading } from "./loading.js";
import { empty } from "./notices.js";
import { changed } from "./route.js";

export const ORDERS = { latest: "Latest", top: "Top", for_you: "For You" };

/** With no viewer, so that no entry is left out. */
export const readFeed = (id, signal) => get(["feeds", id], {}, signal);

const about = (feed) =>
  h(
    "p",
    { class: "muted" },
    h("code", {}, theirs(feed.feed_id)),
    ` · ${feed.public ? "public" : "private"} · `,
    feed.owner_id ? ["owned by ", theirs(feed.owner_id)] : "no owner",
    ` · ${ORDERS[feed.order]} · saved ${ago(feed.updated_at)}`,
  );

const titleOf = (feed) => theirs(feed.title || feed.feed_id);

export const feedHeading = (feed) =>
  h(
    "div",
    { class: "feed-heading" },
    h(
      "div",
      { class: "facts" },
      h("h2", {}, titleOf(feed)),
      h("a", { href: changed({ edit: true }) }, "Edit"),
    ),
    about(feed),
    feed.description && h("p", { class: "text", dir: "auto" }, feed.description),
  );

const row = (feed) =>
  h("li", {}, h("a", { href: changed({ feed: feed.feed_id }) }, titleOf(feed)), about(feed));

function pageOfFeeds(cursor, signal) {
  return loading(async (own) => {
    const { items, next_cursor } = await get(["feeds"], { cursor }, own);
    const onclick = ({ target }) => target.replaceWith(pageOfFeeds(next_cursor, own));
    const advice = "A feed is a timeline of queries, accounts, lists and homes. It needs no code.";
    return [
      h("ul", { class: "feeds" }, items.map(row)),
      next_cursor && h("button", { class: "more", onclick }, "More"),
      !cursor && !next_cursor && items.length === 0 && empty("No feeds yet", advice),
    ];
  }, signal);
}

export const feedList = (signal) => [
  h(
    "div",
    { class: "facts" },
    h("h2", {}, "All feeds, private ones too"),
    h("a", { href: changed({ edit: true }) }, "New feed"),
  ),
  pageOfFeeds(null, signal),
];
