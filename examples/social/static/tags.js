// Following hashtags. They are one private feed: the account's home, and a query for its tags.

import { path, read, session, write } from "./api.js";
import { button, refresh } from "./dom.js";

/** The feed's `route`, or null if it has none, and its `tags`. */
export async function followedTags() {
  const [feed] = (await read("feeds", { owner: session.id })).items;
  const query = feed?.include.find((entry) => entry.query)?.query;
  return { route: feed ? path`feeds/${feed.feed_id}` : null, tags: query?.split(" OR ") ?? [] };
}

async function setFollowed(tag, isWanted) {
  const { route, tags } = await followedTags();
  const wanted = [...tags.filter((other) => other !== tag), ...(isWanted ? [tag] : [])];
  if (!wanted.length) return route && write("DELETE", route);
  const include = [{ home: true }, { query: wanted.join(" OR ") }];
  return write("PUT", route ?? path`feeds/${session.id}~tags`, { title: "Home", include });
}

export async function followTagButton(query) {
  if (!/^#[\p{L}\p{M}\p{N}_]+$/u.test(query)) return null;
  const tag = query.toLowerCase();
  const isFollowed = (await followedTags()).tags.includes(tag);
  const change = () => setFollowed(tag, !isFollowed).then(refresh);
  return button(isFollowed ? "quiet" : "primary", isFollowed ? "Following" : "Follow", change);
}
