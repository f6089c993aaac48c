// A listing of posts that is kept up to date. New ones wait behind a button, so nothing moves.

import { read } from "./api.js";
import { button, h, plural, refresh } from "./dom.js";
import { listing } from "./listing.js";
import { listen } from "./live.js";
import { post } from "./post.js";

// Past this, it is simpler to read the first page again.
const MAX_WAITING = 200;

const timeOf = (item) => item.reposted_at ?? item.at;

export async function liveTimeline(route, streamRoute, whenEmpty, signal) {
  const [shown, waiting] = [new Map(), new Map()];
  let hasGap = false;
  const showNew = button("primary", "", () => (hasGap ? refresh() : addWaiting()));
  const news = h("div.news", { ariaLive: "polite" }, showNew);

  function draw(item) {
    shown.get(item.post_id)?.remove();
    const element = post(item);
    element.dataset.time = timeOf(item);
    shown.set(item.post_id, element);
    return element;
  }

  function count() {
    showNew.hidden = !hasGap && !waiting.size;
    showNew.textContent = `Show ${hasGap ? "new posts" : plural(waiting.size, "new post")}`;
  }

  function addWaiting() {
    list.querySelector(":scope > .empty")?.remove();
    for (const item of waiting.values()) {
      // A late post, or one of a newly followed account, goes below the newer ones.
      const isNotNewer = (other) => !(other.dataset.time > timeOf(item));
      list.insertBefore(draw(item), [...list.children].find(isNotNewer) ?? null);
    }
    waiting.clear();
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
    async gap() {
      hasGap = true;
      count();
      // Some may have gone while no connection was open.
      const { items, next_cursor } = await read(route, { limit: MAX_WAITING });
      const kept = new Set(items.map((item) => item.post_id));
      const oldest = next_cursor && items.length ? timeOf(items.at(-1)) : "";
      for (const [post_id, element] of shown) {
        if (!kept.has(post_id) && element.dataset.time > oldest) on.remove({ post_id });
      }
    },
  };

  count();
  // From the page's own cursor, so that no post falls between the page and the stream.
  const onFirstPage = (page) => listen(streamRoute, page.newer_cursor, on, signal);
  const list = await listing(route, {}, draw, whenEmpty, onFirstPage);
  return [news, list];
}
