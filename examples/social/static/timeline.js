// A listing of posts that is kept up to date. New ones wait behind a button, so nothing moves.

import { button, h, plural, refresh } from "./dom.js";
import { listing } from "./listing.js";
import { listen } from "./live.js";
import { post } from "./post.js";

// Past this, it is simpler to read the first page again.
const MAX_WAITING = 200;

export async function liveTimeline(route, streamRoute, whenEmpty, signal) {
  const [shown, waiting] = [new Map(), new Map()];
  let hasGap = false;
  const showNew = button("primary", "", () => (hasGap ? refresh() : addWaiting()));
  const news = h("div.news", { ariaLive: "polite" }, showNew);

  function draw(item) {
    shown.get(item.post_id)?.remove();
    shown.set(item.post_id, post(item));
    return shown.get(item.post_id);
  }

  function count() {
    showNew.hidden = !hasGap && !waiting.size;
    showNew.textContent = `Show ${hasGap ? "new posts" : plural(waiting.size, "new post")}`;
  }

  function addWaiting() {
    const timeOf = (item) => item.reposted_at ?? item.at;
    const items = [...waiting.values()].sort((a, b) => timeOf(b).localeCompare(timeOf(a)));
    waiting.clear();
    list.querySelector(":scope > .empty")?.remove();
    list.prepend(...items.map(draw));
    count();
    scrollTo(0, 0);
  }

  const on = {
    item(item) {
      if (waiting.size >= MAX_WAITING) hasGap = true;
      else if (!shown.has(item.post_id)) waiting.set(item.post_id, item);
      count();
    },
    remove({ post_id }) {
      shown.get(post_id)?.remove();
      shown.delete(post_id);
      waiting.delete(post_id);
      count();
    },
    gap() {
      hasGap = true;
      count();
    },
  };

  count();
  // From the page's own cursor, so that no post falls between the page and the stream.
  const onFirstPage = (page) => listen(streamRoute, page.newer_cursor, on, signal);
  const list = await listing(route, {}, draw, whenEmpty, onFirstPage);
  return [news, list];
}
