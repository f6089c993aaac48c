// For You gives the same posts until it is told that they were seen.

import { mine, write } from "../api.js";
import { button, h, tabs, toast } from "../dom.js";
import { listing } from "../listing.js";
import { post } from "../post.js";

const GATHER_MILLISECONDS = 1000;

export const homeTabs = () => {
  const links = tabs({ Following: "#/home", "For you": "#/home/for-you" });
  if (!location.hash) links.firstChild.ariaCurrent = "page";
  return links;
};

const tell = (kind, post_ids) => write("POST", mine`feedback`, { kind, post_ids });

// Seen is what came into view, not what was fetched. One request carries a second of scrolling.
let unsent = [];
let sending = Promise.resolve();

function sendSeen() {
  const postIds = unsent.splice(0, 200);
  // If it fails they only come again.
  if (postIds.length) sending = tell("seen", postIds).catch(() => {});
  return sending;
}

const watcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    watcher.unobserve(target);
    if (unsent.push(target.dataset.postId) === 1) setTimeout(sendSeen, GATHER_MILLISECONDS);
  }
});

function recommended(item) {
  const element = post(item);
  const more = button("action", "More like this", async () => {
    await tell("more", [item.post_id]);
    toast("You will see more like this.");
  });
  const less = button("action", "Less like this", async () => {
    await tell("less", [item.post_id]);
    element.remove();
  });
  element.querySelector(".body").append(h("footer", more, less));
  element.dataset.postId = item.post_id;
  watcher.observe(element);
  return element;
}

export async function forYou() {
  watcher.disconnect();
  await sendSeen();
  const posts = await listing(mine`for-you`, {}, recommended, "You have seen everything.");
  return ["Home", homeTabs(), posts];
}
