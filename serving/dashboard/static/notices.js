// What a view says in place of its content, or beside it.

import { h } from "./dom.js";
import { duration } from "./format.js";
import { troubleOf } from "./health.js";

/** Text in backquotes is a command or a name to type. */
export const withCode = (text) =>
  text.split("`").map((it, odd) => (odd % 2 ? h("code", {}, it) : it));

export const empty = (title, advice, ...actions) =>
  h("div", { class: "empty" }, h("h3", {}, title), h("p", {}, withCode(advice)), actions);

export const banner = (tone, ...content) => h("p", { class: `banner ${tone}` }, content);

const TITLES = {
  0: "The server does not answer.",
  403: "Not allowed:",
  404: "Not found:",
  503: "Not available now:",
};

/** A request's failure. It is hidden while the frame says the same of the whole server. */
export function trouble(problem) {
  const title = TITLES[problem.status] ?? "That did not work:";
  const detail = problem.status ? problem.message : withCode(problem.message);
  const advice = problem.status === 503 && h("a", { href: "#/pipeline" }, "See the pipeline");
  const content = [h("strong", {}, title), " ", detail, " ", advice];
  return h("p", { class: "banner bad", role: "alert", "data-of": troubleOf(problem) }, content);
}

export function freshness({ stale, lag_seconds, degraded, partial, projections }) {
  const words = [stale ? "Stale" : "Fresh"];
  if (lag_seconds >= 0.05) words.push(`${duration(lag_seconds)} behind`);
  if (degraded.length) words.push(`no full answer from ${degraded.join(", ")}`);
  if (partial.length) words.push(`${partial.join(", ")} built without earlier history`);
  const lags = Object.entries(projections).map(([name, it]) => `${name}: ${it.lag_events} behind`);
  const tone = stale || degraded.length || partial.length ? "warn" : "good";
  return h("span", { class: `pill freshness ${tone}`, title: lags.join("\n") }, words.join(" · "));
}

export const outdated = () => h("span", { class: "pill freshness warn" }, "Not refreshed");

/** Links, of which one is the present choice. */
export const choices = (label, options) =>
  h(
    "div",
    { class: "choices", role: "group", "aria-label": label },
    options.map(([text, href, isChosen]) =>
      h("a", { href, "aria-current": isChosen && "true", "data-key": text }, text),
    ),
  );
