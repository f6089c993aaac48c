// The records that projections could not read, a page at a time.

import { Problem, get } from "./api.js";
import { fill, h, theirs } from "./dom.js";
import { moment, several } from "./format.js";
import { trouble, withCode } from "./notices.js";
import { changed } from "./route.js";

const PAGE = 5;
// A listing may scan a topic. So it is read when the counts move, and otherwise seldom.
const SOONEST_MS = 2000;
const LATEST_MS = 30_000;

function record({ position, projections, reason, rejected_at }, everyone) {
  const isAll = everyone.every((name) => projections.includes(name));
  const by = isAll ? "every projection" : projections.join(", ");
  const facts = [h("code", {}, position), ` · rejected by ${by} · ${moment(rejected_at)}`];
  return h("li", {}, theirs(reason), h("small", {}, facts));
}

function listing({ items, records, next_cursor }, after, everyone) {
  if (!records) {
    const text = "No record is set aside now. One that was skipped stays in the log, unapplied.";
    return h("p", { class: "muted" }, text);
  }
  // They share a key, so that the keyboard stays among them when one goes.
  const turn = (text, to) => h("a", { href: changed({ after: to }), "data-key": "turn" }, text);
  const advice = " set aside. `feedloom dead-letters` shows, retries and skips them.";
  return [
    h("p", {}, h("strong", {}, several(records, "record")), withCode(advice)),
    h(
      "ul",
      { class: "entries letters" },
      items.map((item) => record(item, everyone)),
    ),
    h("p", { class: "turns" }, next_cursor && turn("Next", next_cursor), after && turn("First", null)),
  ];
}

export function deadLetters(signal) {
  const element = h("div");
  let after, projections, shown, askedAt;
  let isReading = false;

  async function refresh() {
    if (!projections || isReading) return;
    const counts = Object.values(projections).map((standing) => standing.dead_letters);
    const wanted = { after, counts: counts.join() };
    const patience = wanted.counts === shown?.counts ? LATEST_MS : SOONEST_MS;
    if (shown && shown.after === after && Date.now() - askedAt < patience) return;
    [isReading, askedAt] = [true, Date.now()];
    try {
      const page = await get(["status", "dead-letters"], { limit: PAGE, cursor: after }, signal);
      fill(element, listing(page, wanted.after, Object.keys(projections)));
      shown = wanted;
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) throw error;
      fill(element, trouble(error), after && h("a", { href: changed({ after: null }) }, "First"));
      shown = { after: wanted.after };
    } finally {
      isReading = false;
    }
  }

  return {
    element,
    follow(latest) {
      projections = latest;
      refresh();
    },
    turnTo(cursor) {
      after = cursor;
      refresh();
    },
  };
}
