// What the board says of itself: the span that it counted, what it lacks, and why it is empty.

import { h } from "./dom.js";
import { count, date, language, moment, several } from "./format.js";
import { atMost, health } from "./health.js";
import { banner, empty, withCode } from "./notices.js";
import { changed } from "./route.js";
import { inAddress } from "./time_picker.js";

const SPANS = { "5m": "5 minutes", "1h": "hour", "24h": "24 hours" };
const WIDER = { "5m": ["1h", "Try an hour"], "1h": ["24h", "Try 24 hours"] };

const timeOfDay = (time) => time.slice(11, 19).replace(/:00$/, "");
const link = (changes, text) => h("a", { href: changed(changes) }, text);

function counted({ start, end }) {
  const endDay = date(start) === date(end) ? "" : `${date(end)}, `;
  return `${date(start)}, ${timeOfDay(start)} to ${endDay}${timeOfDay(end)} UTC`;
}

export function subtitle({ board, isNow, isQuiet, holdups }) {
  if (isNow) {
    const span = `last ${SPANS[board.window]}, from ${timeOfDay(board.start)} UTC`;
    return board.freshness.stale || holdups.length ? `Behind: the ${span}` : `Live: the ${span}`;
  }
  const isRounded = Date.parse(board.at) !== Date.parse(board.end);
  return [
    counted(board),
    isRounded && ` (${timeOfDay(board.at)} is rounded up)`,
    !isQuiet && [" · ", link({ at: null }, "Back to live")],
  ];
}

/** The projections whose waiting events could change the board. Under traffic a few always wait. */
export function holdupsOf({ freshness }, isQuiet) {
  return ["trends", "engagements", "posts", "graph"].flatMap((name) => {
    const waiting = freshness.projections[name]?.lag_events;
    const state = health.status?.projections[name]?.state ?? "running";
    const matters = freshness.stale || state !== "running" || (isQuiet && name === "trends");
    return waiting && matters ? [{ name, waiting, state }] : [];
  });
}

export function holdup({ name, waiting, state }) {
  const what = `${name} is ${state === "running" ? "behind" : state}`;
  const advice = state === "paused" && withCode(`Run \`feedloom resume ${name}\`. `);
  return banner(
    "warn",
    h("strong", {}, `${what}, ${atMost(waiting)}${several(waiting, "event")} waiting. `),
    "The board lacks them. ",
    advice,
    h("a", { href: "#/pipeline" }, "See the pipeline"),
  );
}

/** `opening` is how the time was chosen, if the page chose it. */
export const quiet = ({ latest }, opening) =>
  banner(
    "info",
    h("strong", {}, "No recent posts. "),
    `The newest is from ${moment(latest)}, so this opens at the data's own time: ${opening}.`,
  );

export const cutShort = ({ start, end, history_from }) =>
  start < history_from &&
  history_from < end &&
  banner("warn", `Only counts from ${moment(history_from)} on are kept.`);

export const young = () =>
  banner("info", "No posts are older than this window, so every term is new.");

const nearestPosts = ({ earlier, later }) => [
  earlier && link({ at: inAddress(earlier) }, `← Earlier posts: ${moment(earlier)}`),
  later && link({ at: inAddress(later) }, `Later posts: ${moment(later)} →`),
];

/** It says the same whatever was hidden or denied. */
export function whyEmpty(view, kind = "all") {
  const { board, holdups } = view;
  if (holdups.length) return empty("Not counted yet", "The events that wait may have trends.");
  if (board.freshness.stale || board.freshness.degraded.length)
    return empty("Not known", "Some counts are late or missing, so there may be trends.");
  if (board.latest === null) {
    const ways = "`feedloom ingest FILE` or `POST /v1/events`, or run `feedloom demo`";
    return empty("No posts yet", `Only public posts count. Add some with ${ways}.`);
  }
  const inLocale = board.locale === "all" ? "" : ` in ${language(board.locale)}`;
  const least = `at least ${count(board.min_authors)} accounts (\`trends.min_authors\`)`;
  const [window, advice] = WIDER[board.window] ?? [];
  const wider = window && link({ window }, advice);
  const needs =
    kind === "post"
      ? `A post needs likes, reposts or replies from ${least}, and far more than usual.`
      : `A ${kind === "all" ? "term" : kind} needs ${least}, and far more than usual.`;
  switch (board.why_empty) {
    case "no_history":
      return empty("No longer kept", `Counts start at ${moment(board.history_from)}.`);
    case "no_posts":
      return empty(
        "No posts then",
        `This window has no public post${inLocale}.`,
        nearestPosts(view.neighbours),
      );
    case "too_few_authors":
      return empty(
        "Too few authors",
        `A trend needs ${least}, and fewer posted${inLocale}.`,
        wider,
      );
    default:
      return empty("Nothing is trending", `${needs} Denied stories never show.`, wider);
  }
}
