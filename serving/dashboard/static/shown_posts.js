// The posts on screen, which stay only while their viewer may still see them.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { post } from "./posts.js";
import { whyButton } from "./why.js";

// Each is asked about at every check, so past this many the first ones make room.
const MAX_POSTS = 200;
// The API's bound, and what fits an address that any proxy takes.
const [MAX_IDS, MAX_ID_CHARACTERS] = [100, 6000];

function batches(ids) {
  const found = [];
  let room = 0;
  for (const id of ids) {
    const size = encodeURIComponent(id).length + "&ids=".length;
    if (size > room || found.at(-1).length === MAX_IDS) {
      found.push([]);
      room = MAX_ID_CHARACTERS;
    }
    found.at(-1).push(id);
    room -= size;
  }
  return found;
}

async function lookUp(kind, ids, parameters, signal) {
  const asked = batches(ids).map((batch) => get([kind], { ...parameters, ids: batch }, signal));
  return (await Promise.all(asked)).flatMap((answer) => answer.items);
}

/** `why` is what to ask `trace` about them, if it can tell. */
export function shownPosts({ viewer, why }, signal) {
  const element = h("div", { class: "shown", tabindex: -1 });
  // By post id: the item as its page gave it, its row, and what ends the row's requests.
  const entries = new Map();
  const lost = { hidden: 0, passed: 0 };

  function drop(id, cause) {
    const entry = entries.get(id);
    if (!entry) return;
    if (entry.row.contains(document.activeElement)) element.focus({ preventScroll: true });
    entry.row.remove();
    entry.life.abort();
    entries.delete(id);
    lost[cause] += 1;
  }

  /** Gives the new rows. */
  function add(items) {
    const rows = [];
    for (const item of items.filter(({ post_id }) => !entries.has(post_id))) {
      const [body, life] = [h("div", {}, post(item)), new AbortController()];
      const own = AbortSignal.any([signal, life.signal]);
      const row = h("div", { class: "entry" }, body, why && whyButton(item.post_id, why, own));
      entries.set(item.post_id, { item, row, body, life });
      rows.push(row);
    }
    element.append(...rows);
    for (const id of [...entries.keys()].slice(0, -MAX_POSTS)) drop(id, "passed");
    return rows;
  }

  /** No stream tells of an edit or of a quoted post, and most lists have no stream. */
  async function recheck(own) {
    const asked = [...entries];
    const reposters = new Set(asked.map(([, { item }]) => item.reposted_by).filter(Boolean));
    const [posts, accounts] = await Promise.all([
      lookUp("posts", entries.keys(), { viewer, apply_mutes: true }, own),
      lookUp("users", reposters, { viewer }, own),
    ]);
    const visible = new Map(posts.map((item) => [item.post_id, item]));
    const unmuted = accounts.filter((account) => !account.viewer?.muting);
    const handles = new Map(unmuted.map((account) => [account.account_id, account.handle]));
    for (const [id, { item, body }] of asked) {
      const [now, { reposted_by, reposted_at }] = [visible.get(id), item];
      if (!now || (reposted_by && !handles.has(reposted_by))) {
        drop(id, "hidden");
        continue;
      }
      const route = { reposted_by, reposted_at, reposted_by_handle: handles.get(reposted_by) };
      const highlights = now.text === item.text ? item.highlights : [];
      fill(body, post({ ...item, ...now, ...route, highlights }));
    }
  }

  return { element, lost, add, recheck, hide: (id) => drop(id, "hidden"), size: () => entries.size };
}
