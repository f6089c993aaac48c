// Reading a board, and the volume around it.

import { get } from "./api.js";
import { inAddress } from "./time_picker.js";
import { HOUR, WINDOWS, dayOf, volumes } from "./volume.js";

const SHOWN = 15;

/** A short link says nothing of itself, so each gets a `sample`: a post that shares it. */
async function addSamples({ items, discounted }, signal) {
  const links = [...items, ...discounted];
  const ids = links.flatMap(({ sample_post_ids }) => sample_post_ids.slice(0, 1));
  const posts = ids.length ? (await get(["posts"], { ids }, signal)).items : [];
  for (const link of links)
    link.sample = posts.find(({ post_id }) => post_id === link.sample_post_ids[0]);
}

/** A function that reads all that the view shows for an address. */
export function loader() {
  const volumeOf = volumes();
  // How far the server's clock is ahead. Each live board tells it.
  let skew = 0;

  return async ({ locale, window, at, kind }, signal) => {
    const ask = (end) => get(["trends"], { locale, window, at: end, kind, limit: SHOWN }, signal);
    const board = await ask(at);
    if (kind === "link") await addSamples(board, signal);
    const isNow = !at || at === "now";
    if (isNow) skew = Date.parse(board.at) - Date.now();
    const [now, end, length] = [Date.now() + skew, Date.parse(board.end), WINDOWS[board.window]];
    const volume = await volumeOf(locale, board.latest, signal);
    const slots = await volume.slotsAround(dayOf(end));
    const lacksPosts = board.why_empty === "no_posts";
    const neighbours = lacksPosts && (await volume.nearest(end - length, end));
    const isQuiet = !(Date.parse(board.latest) > now - Math.max(length, HOUR));

    /** Where to open on data that is all old, and why there. */
    const opening = async () => {
      const newest = await ask("latest");
      if (newest.items.length || !volume.hours.length)
        return { at: inAddress(newest.end), why: "its newest posts" };
      return { at: inAddress(await volume.busiestOfAll(length)), why: "its busiest time" };
    };
    return { ...volume, board, slots, neighbours, now, end, length, isNow, isQuiet, opening };
  };
}
