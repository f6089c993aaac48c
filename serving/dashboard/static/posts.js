// A post, as timelines, search and trends show item.

import { h, theirs } from "./dom.js";
import { ago, count, moment, several } from "./format.js";
import { link } from "./route.js";

export const nameOf = (id, handle) => (handle ? `@${handle.replace(/^@/, "")}` : id);

/** `id` says that the account's name is no handle, though it looks like one. */
const homeOf = (id) => link("explore", { account: id, id: id.startsWith("@") });

const account = (id, handle) =>
  h("a", { class: "who", href: homeOf(id) }, theirs(nameOf(id, handle)));

function avatar(id, handle) {
  const hue = [...id].reduce((sum, point) => (sum * 131 + point.codePointAt(0)) % 360, 7);
  const [initial] = handle?.replace(/^@/, "") || id;
  return h("span", { class: "avatar", "--hue": hue, "aria-hidden": "true" }, initial);
}

/** Highlights count code points, which JavaScript's own offsets do not. */
function marked(text, highlights = []) {
  const points = [...text];
  const between = (start, end) => points.slice(start, end).join("");
  const parts = highlights.map(([start, end], index) => [
    between(highlights[index - 1]?.[1] ?? 0, start),
    h("mark", {}, between(start, end)),
  ]);
  return h("p", { class: "text", dir: "auto" }, parts, between(highlights.at(-1)?.[1] ?? 0));
}

function quote(item) {
  if (!item.available) return h("blockquote", { class: "muted" }, "The quoted post is unavailable.");
  return h("blockquote", {}, account(item.author_id, item.author_handle), marked(item.text));
}

function tally({ likes, reposts, replies, quotes }) {
  const parts = [
    replies && `${count(replies)} ${replies === 1 ? "reply" : "replies"}`,
    reposts && several(reposts, "repost"),
    quotes && several(quotes, "quote"),
    likes && several(likes, "like"),
  ].filter(Boolean);
  return parts.length > 0 && h("small", { class: "muted" }, parts.join(" · "));
}

export function post(item) {
  const notes = [
    item.pinned && "pinned",
    item.reply_to && "reply",
    item.edited_at && "edited",
    item.audience !== "public" && item.audience,
    item.media.length > 0 && several(item.media.length, "attachment"),
    item.content_warning && theirs(`warning: ${item.content_warning}`),
    ...item.labels.map((label) => label && theirs(label)),
  ];
  const reposter = item.reposted_by && account(item.reposted_by, item.reposted_by_handle);
  return h(
    "article",
    { class: "post" },
    avatar(item.author_id, item.author_handle),
    h(
      "div",
      {},
      reposter && h("p", { class: "via" }, "Reposted by ", reposter, ` · ${ago(item.reposted_at)}`),
      h(
        "header",
        {},
        account(item.author_id, item.author_handle),
        h("time", { datetime: item.at, title: moment(item.at) }, ago(item.at)),
        notes.filter(Boolean).map((note) => h("span", { class: "tag" }, note)),
      ),
      marked(item.text, item.highlights),
      item.quoted && quote(item.quoted),
      item.counts && tally(item.counts),
    ),
  );
}
