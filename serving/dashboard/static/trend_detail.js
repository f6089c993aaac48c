// One term, link or post: its counts beside its baseline, its discounts, its story and its posts.

import { get, inTurn, repeat } from "./api.js";
import { timeChart } from "./charts.js";
import { fill, h, theirs } from "./dom.js";
import { compact } from "./format.js";
import { banner, empty, trouble } from "./notices.js";
import { post } from "./posts.js";
import { changed, link } from "./route.js";
import { authorsOf, discountsOf, isLink, lift } from "./trend_rows.js";

const REFRESH_MS = 5000;
const STEPS = { 25: "25 seconds", 300: "5 minutes", 7200: "2 hours" };

const figure = (name, value) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
const stepOf = (point) => STEPS[(Date.parse(point?.end) - Date.parse(point?.start)) / 1000];

function figures(trend, who) {
  const why = discountsOf(trend.discounts).map((discount) => discount.why);
  return [
    h(
      "dl",
      { class: "figures" },
      figure(trend.is_estimate ? `${who}, estimated` : who, authorsOf(trend)),
      figure("Expected", compact(trend.expected_authors)),
      figure("Lift", lift(trend)),
      figure("Score", trend.score ? trend.score.toFixed(1) : "not trending"),
    ),
    why.length > 0 && banner("warn", h("strong", {}, "Discounted: "), `${why.join("; ")}.`),
  ];
}

function searchLink({ term, start, end }) {
  const second = (time) => time.replace(".000000", "");
  const words = term.includes(" ") ? `"${term}"` : term;
  const q = `${words} since:${second(start)} until:${second(end)}`;
  return h("a", { href: link("explore", { tab: "search", q }) }, "Search posts");
}

function story({ term, related, posts }) {
  const chip = (other) => h("a", { class: "chip", href: changed({ term: other }) }, theirs(other));
  const tag = !/^[#$]/.test(term) && !isLink(term) && `#${term.replaceAll(" ", "")}`;
  const advice = "It is unused in this window, or too rare to be sampled.";
  return [
    related.length > 0 && [
      h("h3", {}, "Same story"),
      h("div", { class: "chips" }, related.slice(0, 12).map(chip)),
    ],
    h("h3", {}, "Sample posts"),
    posts.map(post),
    !posts.length && empty("No posts", advice, tag && h("p", {}, "Try ", chip(tag))),
  ];
}

/** A post's series, in the shape of a term's. */
function pointsOf({ series, expected_authors }, board) {
  const start = Date.parse(board.start);
  const step = (Date.parse(board.end) - start) / series.length;
  const edge = (index) => new Date(start + index * step).toISOString();
  const expected_uses = expected_authors / series.length;
  return series.map((uses, index) => ({
    start: edge(index),
    end: edge(index + 1),
    uses,
    expected_uses,
  }));
}

export function trendDetail(signal) {
  const [title, action, above, below] = [h("h2", { tabindex: -1 }), h("span"), h("div"), h("div")];
  const chart = timeChart(signal, {
    label: "Observed uses against the baseline",
    height: 200,
    least: 4,
    series: [
      { label: "Before", tint: "faint", isBars: true },
      { label: "In the window", tint: "accent", isBars: true },
      { label: "Baseline", tint: "amber", isDashed: true },
    ],
  });
  const back = h("a", { class: "back" }, "← All trends");
  const heading = h("div", { class: "heading" }, title, action);
  const element = h("section", { class: "card detail", "aria-label": "Trend", hidden: true }, [
    back,
    heading,
    above,
    chart.element,
    below,
  ]);
  const nextSignal = inTurn(signal);
  let asked, opened;

  const plot = (points, start) => {
    const isInside = (point) => Date.parse(point.start) >= Date.parse(start);
    chart.element.hidden = false;
    chart.show([
      points.map((point) => (Date.parse(point.start) + Date.parse(point.end)) / 2000),
      points.map((point) => (isInside(point) ? null : point.uses)),
      points.map((point) => (isInside(point) ? point.uses : null)),
      points.map((point) => point.expected_uses),
    ]);
  };
  const only = (...content) => {
    chart.element.hidden = true;
    fill(action);
    fill(above, content);
    fill(below);
  };
  /** One term's figures never stand under another's name. */
  const open = (term, name) => {
    back.href = changed({ term: null });
    element.hidden = !term;
    if (term === opened) return;
    opened = term;
    element.scrollTop = 0;
    fill(title, term && theirs(name));
    only();
  };
  const drawTerm = (found) => {
    fill(title, theirs(found.term));
    fill(action, searchLink(found));
    const step = stepOf(found.series.at(-1));
    fill(
      above,
      figures(found, "Authors"),
      step && h("h3", {}, `Posts and reposts in each ${step}`),
    );
    plot(found.series, found.start);
    fill(below, story(found));
    element.ariaBusy = null;
  };

  /** With no term it closes. A new `version` reads the same term again at once. */
  const showTerm = (term, scope, version) => {
    open(term, term);
    const wanted = JSON.stringify([term, scope, version]);
    if (wanted === asked) return;
    asked = wanted;
    const own = nextSignal();
    element.ariaBusy = term ? "true" : null;
    const work = async () => drawTerm(await get(["trends", term], scope, own));
    const fail = (problem) => {
      only(trouble(problem));
      element.ariaBusy = null;
    };
    if (term) repeat(own, REFRESH_MS, work, fail);
  };

  /** The board has all that is known of a trending post. */
  const showPost = (id, board) => {
    nextSignal();
    asked = element.ariaBusy = null;
    open(id, `Post ${id}`);
    const trend = [...board.items, ...board.discounted].find(({ term }) => term === id);
    if (!trend) return only(empty("Not on this board", "That post does not trend in this window."));
    const points = pointsOf(trend, board);
    const caption = h("h3", {}, `Accounts that first engaged in each ${stepOf(points[0])}`);
    fill(above, post(trend.post), figures(trend, "Accounts"), caption);
    plot(points, board.start);
  };
  return { element, title, showTerm, showPost, close: () => showTerm(undefined) };
}
