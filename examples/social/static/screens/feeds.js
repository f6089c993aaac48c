import { mine, path, read, session } from "../api.js";
import { composer } from "../composer.js";
import { empty, h, screenSignal, tabs } from "../dom.js";
import { listing } from "../listing.js";
import { accountRow } from "../people.js";
import { post } from "../post.js";
import { followedTags, followTagButton } from "../tags.js";
import { liveTimeline } from "../timeline.js";
import { forYou, homeTabs } from "./for-you.js";

export async function home(me, tab) {
  if (tab === "for-you") return forYou();
  const signal = screenSignal();
  const { route, tags } = await followedTags();
  const routes = route ? [`${route}/timeline`, `${route}/stream`] : [mine`home`, mine`home/stream`];
  const whenEmpty = "Follow someone or a #tag, and their posts will be here.";
  const posts = await liveTimeline(...routes, whenEmpty, signal);
  const links = tags.map((tag) => h("a", { href: path`#/search/${tag}`, dir: "auto" }, tag));
  return ["Home", homeTabs(), composer(me), route && h("p.tags", "Also following", links), posts];
}

export async function thread(me, id) {
  const route = path`posts/${id}/thread`;
  const [top, replies] = await Promise.all([
    read(route, { limit: 1 }),
    listing(route, {}, post, "No replies yet."),
  ]);
  const above = top.ancestors.map(post);
  return ["Post", above, h("div.focus", post(top.post)), composer(me, id), replies];
}

export async function saved(me, tab) {
  const posts = tab === "polls"
    ? listing(path`x/polls/users/${session.id}/voted`, {}, post, "You have voted in no poll.")
    : listing(mine`bookmarks`, {}, post, "Only you see your bookmarks.");
  return ["Saved", tabs({ Bookmarks: "#/saved", "Your votes": "#/saved/polls" }), await posts];
}

export async function search(me, q = "") {
  const label = "Search people and posts";
  const box = h("input", { type: "search", value: q, placeholder: label, ariaLabel: label });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = path`#/search/${box.value.trim()}`;
  };
  const form = h("form.search", { onsubmit }, box);
  if (!q) return ["Search", form, empty("Try a name, a word or a #tag.")];
  // A query that the search language refuses is explained in place of its results.
  const explain = (error) => empty(error.message);
  const [follow, people, posts] = await Promise.all([
    followTagButton(q),
    q[0] !== "#" && listing("search/accounts", { q }, accountRow, "Nobody matches.").catch(explain),
    listing("search", { q }, post, "No post matches.").catch(explain),
  ]);
  if (follow) form.append(follow);
  return ["Search", form, people && [h("h2", "People"), people], h("h2", "Posts"), posts];
}
