// One term: its uses against the baseline, why it is discounted, its story and its posts.

import { get, inTurn, repeat } from "./api.js";
import { timeChart } from "./charts.js";
import { fill, h, theirs } from "./dom.js";
import { compact, count, percent } from "./format.js";
import { banner, empty, trouble } from "./notices.js";
import { post } from "./posts.js";
import { changed, link } from "./route.js";

const REFRESH_MS = 5000;
export const WINDOWS_MS = { "5m": 300_000, "1h": 3_600_000, "24h": 86_400_000 };
const STEPS = { 25: "25 seconds", 300: "5 minutes", 7200: "2 hours" };
// A discount's least share that is worth a word, its badge, and what it means.
const DISCOUNTS = {
  pasted_text: [0.1, "pasted", "of its authors pasted near-identical text"],
  new_accounts: [0.1, "new accounts", "of its authors are new accounts, beyond the usual share"],
  repeats: [0.9, "repeats", "of its uses repeat an author who was already counted"],
};
// A lighter discount is told in the detail, but earns no badge on the board.
const HEAVY = 0.4;

export const discountsOf = (discounts) =>
  Object.entries(DISCOUNTS)
    .filter(([name, [least]]) => discounts?.[name] >= least)
    .map(([name, [, badge, why]]) => ({
      badge: discounts[name] >= HEAVY && badge,
      why: `${percent(discounts[name])} ${why}`,
    }));

export function lift({ authors, expected_authors }) {
  if (expected_authors < 0.5) return authors ? "new" : "–";
  const times = authors / expected_authors;
  return `${times < 10 ? times.toFixed(1) : count(times)}×`;
}

const figure = (name, value) => h("div", {}, h("dt", {}, name), h("dd", {}, value));

function heading(it) {
  const { start, end } = it.series.at(-1) ?? { start: it.at, end: it.at };
  const step = STEPS[(Date.parse(end) - Date.parse(start)) / 1000];
  const q = `${it.term.includes(" ") ? `"${it.term}"` : it.term} until:${end}`;
  const why = discountsOf(it.discounts).map((discount) => discount.why);
  return [
    h(
      "div",
      { class: "heading" },
      h("h2", {}, theirs(it.term)),
      h("a", { href: link("explore", { tab: "search", q }) }, "Search posts"),
    ),
    h(
      "dl",
      { class: "figures" },
      figure("Authors", count(it.authors)),
      figure("Expected", compact(it.expected_authors)),
      figure("Lift", lift(it)),
      figure("Score", it.score ? it.score.toFixed(1) : "not trending"),
    ),
    why.length > 0 && banner("warn", h("strong", {}, "Discounted: "), `${why.join("; ")}.`),
    h("h3", {}, `Posts and reposts in each ${step}`),
  ];
}

function story(it) {
  const chip = (term) => h("a", { class: "chip", href: changed({ term }) }, theirs(term));
  return [
    it.related.length > 0 && [
      h("h3", {}, "Same story"),
      h("div", { class: "chips" }, it.related.slice(0, 12).map(chip)),
    ],
    h("h3", {}, "Sample posts"),
    it.posts.map(post),
    !it.posts.length &&
      empty("No posts", "The term is unused in this window, or too rare to be sampled."),
  ];
}

export function trendDetail(signal) {
  const [above, below] = [h("div"), h("div")];
  const chart = timeChart(signal, {
    label: "Observed uses of the term against its baseline",
    height: 200,
    least: 4,
    series: [
      { label: "Before", tint: "faint", isBars: true },
      { label: "In the window", tint: "accent", isBars: true },
      { label: "Baseline", tint: "amber", isDashed: true },
    ],
  });
  const back = h("a", { class: "back" }, "← All trends");
  const content = [back, above, chart.element, below];
  const element = h(
    "section",
    { class: "card detail", "aria-label": "Trend", hidden: true },
    content,
  );
  const nextSignal = inTurn(signal);
  let asked;

  const draw = (it) => {
    const start = Date.parse(it.series.at(-1)?.end) - WINDOWS_MS[it.window];
    const isInside = (point) => Date.parse(point.start) >= start;
    chart.element.hidden = false;
    chart.show([
      it.series.map((point) => (Date.parse(point.start) + Date.parse(point.end)) / 2000),
      it.series.map((point) => (isInside(point) ? null : point.uses)),
      it.series.map((point) => (isInside(point) ? point.uses : null)),
      it.series.map((point) => point.expected_uses),
    ]);
    fill(above, heading(it));
    fill(below, story(it));
  };
  const fail = (problem) => {
    chart.element.hidden = true;
    fill(above, trouble(problem));
    fill(below);
  };

  const show = (term, scope) => {
    back.href = changed({ term: null });
    element.hidden = !term;
    const wanted = JSON.stringify([term, scope]);
    if (wanted === asked) return;
    asked = wanted;
    const own = nextSignal();
    if (term)
      repeat(own, REFRESH_MS, async () => draw(await get(["trends", term], scope, own)), fail);
  };
  return { element, show };
}
