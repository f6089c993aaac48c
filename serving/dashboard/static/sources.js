// What each of Explore's tabs reads, as `timeline` takes it.

import { get } from "./api.js";
import { empty } from "./notices.js";

const EVERYTHING = "since:0001-01-02";

const reading = (parts, fixed) => (parameters, signal) =>
  get(parts, { ...fixed, ...parameters }, signal);

export function home({ account_id: viewer, follows_anyone }) {
  const cause = follows_anyone
    ? "The accounts that it follows have no post that it may see."
    : "The account exists, but follows nobody.";
  return {
    viewer,
    read: reading(["users", viewer, "home"]),
    stream: (cursor) => ({ parts: ["users", viewer, "home", "stream"], parameters: { cursor } }),
    why: { viewer },
    whenEmpty: () => empty("This home is empty", cause),
  };
}

export const forYou = ({ account_id: viewer }) => ({
  viewer,
  read: reading(["users", viewer, "for-you"]),
  isRanked: true,
  why: { viewer, for_you: true },
  whenEmpty: () => empty("Nothing to recommend", "It has seen, liked or written all that it could."),
});

export function posts({ account_id: viewer, status }) {
  const isHidden = status === "suspended" || status === "deleted";
  const cause = isHidden ? `They are hidden while it is ${status}.` : "Nor has it any reposts.";
  return {
    viewer,
    read: reading(["users", viewer, "posts"], { viewer, include_reposts: true }),
    whenEmpty: () => empty("No posts", cause),
  };
}

export function search(account, { q, sort }) {
  const question = { viewer: account?.account_id, q: q || EVERYTHING, sort };
  const hint =
    sort === "relevance"
      ? "Phrases, tags and filters must all match. Try plain words."
      : "Words are ANDed, and must match whole. Try fewer, `prefix*`, or Relevance.";
  const adding = "There are none in this view. Add some with `feedloom ingest FILE`.";
  return {
    viewer: question.viewer,
    read: reading(["search"], question),
    isRanked: Boolean(sort) && sort !== "latest",
    probe: { sort: "latest" },
    why: question,
    whenEmpty: () => (q ? empty("No matches", hint) : empty("No posts yet", adding)),
  };
}

export function emptyFeed(document, viewer) {
  const lacksViewer = !viewer && document.include.some((entry) => entry.home);
  const advice = "A home brings nothing until you open an account.";
  return empty("This feed is empty", lacksViewer ? advice : "No post in this view fits it.");
}

export const feed = (document, viewer) => ({
  viewer,
  read: reading(["feeds", document.feed_id, "timeline"], { viewer }),
  stream: (cursor) => ({
    parts: ["feeds", document.feed_id, "stream"],
    parameters: { viewer, cursor },
  }),
  isRanked: document.order !== "latest",
  why: { viewer, feed: document.feed_id },
  whenEmpty: () => emptyFeed(document, viewer),
});
