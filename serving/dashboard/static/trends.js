// The ranked board, with its pickers and its scrubber.

import { get, inTurn, repeat } from "./api.js";
import { sparkline } from "./charts.js";
import { fill, h, theirs } from "./dom.js";
import { count, language, moment } from "./format.js";
import { banner, choices, empty, freshness, outdated, trouble } from "./notices.js";
import { changed, go, slide } from "./route.js";
import { scrubber, stopsOf } from "./scrubber.js";
import { WINDOWS_MS, discountsOf, lift, trendDetail } from "./trend_detail.js";

const REFRESH_MS = 3000;
const VOLUME_MS = 30_000;
const SHOWN = 15;
// Data with nothing newer than this is history.
const QUIET_MS = 3_600_000;
const SPANS = { "5m": "5 minutes", "1h": "hour", "24h": "24 hours" };

function row(it, index, chosen) {
  const badges = discountsOf(it.discounts).map(
    ({ badge, why }) => badge && h("span", { class: "tag warn", title: why }, badge),
  );
  const related = it.related.slice(0, 5).map((term, n) => [n > 0 && " · ", theirs(term)]);
  const href = changed({ term: it.term });
  return h(
    "li",
    {},
    h(
      "a",
      { href, "aria-current": it.term === chosen && "true", "data-key": it.term },
      h("span", { class: "rank" }, index === null ? "–" : index + 1),
      h(
        "span",
        { class: "names" },
        h("span", {}, h("strong", {}, theirs(it.term)), badges),
        h("small", {}, related),
      ),
      sparkline(it.series),
      h(
        "span",
        { class: "size" },
        h("strong", {}, count(it.authors), h("small", {}, " authors")),
        h("small", {}, lift(it) === "new" ? "new" : `${lift(it)} usual`),
      ),
    ),
  );
}

function nothing(board) {
  if (board.latest === null) {
    const advice =
      "Add some with `feedloom ingest FILE` or `POST /v1/events`, or run `feedloom demo`.";
    return empty("No posts yet", advice);
  }
  const advice = `No term has far more authors than usual in the ${SPANS[board.window]} up to then.`;
  const wider =
    board.window !== "24h" && h("a", { href: changed({ window: "24h" }) }, "Try 24 hours");
  return empty("Nothing is trending", advice, wider);
}

function localePicker({ locales, locale }) {
  const option = (code) =>
    h("option", { value: code }, code === "all" ? "All languages" : language(code));
  return [...new Set(["all", ...locales.toSorted(), locale])].map(option);
}

export function trends(root, signal) {
  const locale = h("select", {
    "aria-label": "Language",
    onchange: () => go({ locale: locale.value === "all" ? null : locale.value, term: null }),
  });
  const [subtitle, pickers, standing, notice] = [h("p"), h("div"), h("div"), h("div")];
  const list = h("ol", { class: "board" });
  const instead = h("div");
  const slider = scrubber((at) => slide({ at }));
  const detail = trendDetail(signal);
  const ranking = h("section", { class: "card ranking", "aria-label": "Ranking" }, list, instead);
  const columns = h("div", { class: "columns" }, ranking, detail.element);
  root.append(
    h(
      "div",
      { class: "title" },
      h("div", {}, h("h1", {}, "Trends"), subtitle),
      h("div", { class: "controls" }, standing, locale, pickers),
    ),
    notice,
    slider.element,
    columns,
  );
  const nextSignal = inTurn(signal);
  let volume;

  async function load(state, window, own) {
    if (!volume || volume.of !== state.locale || Date.now() > volume.until) {
      const found = await get(["volume"], { locale: state.locale }, own);
      // While `trends` catches up, the volume stops short of the board.
      const patience = found.hours.length && !found.freshness.stale ? VOLUME_MS : 0;
      volume = { ...found, of: state.locale, until: Date.now() + patience };
    }
    const stops = stopsOf(volume, window);
    const ask = (at) =>
      get(["trends"], { locale: state.locale, window, at, kind: state.kind, limit: SHOWN }, own);
    const isQuiet = stops.length > 0 && stops.at(-1).end < Date.now() - QUIET_MS;
    let at = state.at ?? (isQuiet ? "latest" : null);
    let board = await ask(at);
    // One language may be quiet while others are live.
    const isHistory = isQuiet && Date.parse(board.latest) < Date.now() - QUIET_MS;
    if (!isHistory && !state.at) at = null;
    let opening = isHistory && !state.at && "its newest posts";
    if (opening && !board.items.length) {
      const busiest = stops.reduce((best, it) => (it.rate >= best.rate ? it : best));
      [at, opening] = [new Date(busiest.end).toISOString(), "its busiest time"];
      board = await ask(at);
    }
    return { board, at, stops, isHistory, opening };
  }

  function draw(state, { board, at, stops, isHistory, opening }) {
    const isLive = at === null || at === "now";
    const toLive = !isLive && !isHistory && h("a", { href: changed({ at: null }) }, "Back to live");
    const span = SPANS[board.window];
    fill(
      subtitle,
      isLive ? `Live: the last ${span}` : `The ${span} up to ${moment(board.at)} `,
      toLive,
    );
    fill(standing, freshness(board.freshness));
    fill(locale, localePicker(board));
    locale.value = board.locale;
    const history = [
      h("strong", {}, "Imported history. "),
      isHistory && `The newest post is from ${moment(board.latest)}`,
      opening ? `, so this opens at the data's own time: ${opening}.` : ".",
    ];
    const start = Date.parse(board.at) - WINDOWS_MS[board.window];
    const lacksPast = board.items.length > 0 && stops[0]?.end > start;
    const young =
      "No posts are older than this window, so every term is new. A shorter one may tell more.";
    fill(notice, isHistory && banner("info", history), lacksPast && banner("info", young));
    slider.show(stops, isLive ? null : Date.parse(board.at), WINDOWS_MS[board.window]);
    const term = state.term ?? board.items[0]?.term;
    fill(
      list,
      board.items.map((it, index) => row(it, index, term)),
    );
    fill(
      instead,
      !board.items.length && nothing(board),
      board.discounted.length > 0 && [
        h("h3", { class: "held" }, "Held back: these would trend but for their discounts"),
        h(
          "ul",
          { class: "board" },
          board.discounted.map((it) => row(it, null, term)),
        ),
      ],
    );
    detail.show(term, { locale: state.locale, window: board.window, at });
  }

  return (state) => {
    const window = state.window ?? "1h";
    const own = nextSignal();
    const option = (name) => [name, changed({ window: name }), name === window];
    fill(
      pickers,
      choices("Kind", [
        ["All terms", changed({ kind: null }), state.kind !== "hashtag"],
        ["Hashtags", changed({ kind: "hashtag" }), state.kind === "hashtag"],
      ]),
      choices("Window", Object.keys(SPANS).map(option)),
    );
    columns.classList.toggle("has-term", Boolean(state.term));
    const work = async () => draw(state, await load(state, window, own));
    repeat(own, REFRESH_MS, work, (problem) => {
      fill(standing, outdated());
      fill(notice, trouble(problem));
    });
  };
}
