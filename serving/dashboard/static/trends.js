// The Trends view: a board of terms, links or posts, its pickers, and the chosen one's detail.

import { Problem, get, inTurn, repeat } from "./api.js";
import { fill, h } from "./dom.js";
import { language } from "./format.js";
import { onHealth } from "./health.js";
import { choices, empty, freshness, outdated, trouble } from "./notices.js";
import { changed, current, go, slide } from "./route.js";
import { inAddress, timePicker } from "./time_picker.js";
import { denials } from "./trend_denials.js";
import { trendDetail } from "./trend_detail.js";
import { SPANS, holdup, holdupsOf, quiet, subtitle, whyEmpty, young } from "./trend_notices.js";
import { row } from "./trend_rows.js";
import { HOUR, WINDOWS, dayOf, volumes } from "./volume.js";

const REFRESH_MS = 3000;
const SHOWN = 15;
const KINDS = { all: "All terms", hashtag: "Hashtags", link: "Links", post: "Posts" };

/** All of an address that bears on the board. */
const boardOf = ({ locale, window, at, kind }) => JSON.stringify([locale, window, at, kind]);

/** The window's languages come first, so that a choice is seldom an empty board. */
function languageOptions({ board, locales }) {
  const option = (code) => h("option", { value: code }, language(code));
  const byName = (one, other) => language(one).localeCompare(language(other));
  const group = (label, codes) =>
    codes.length > 0 && h("optgroup", { label }, codes.toSorted(byName).map(option));
  const isOther = (code) => code !== "all" && !board.locales.includes(code);
  return [
    h("option", { value: "all" }, "All languages"),
    group("With posts about then", board.locales),
    group("At other times", [...new Set([...locales, board.locale])].filter(isOther)),
  ];
}

function pickersOf({ kind = "all", window = "1h" }) {
  const kinds = Object.entries(KINDS).map(([name, text]) => {
    const changes = { kind: name !== "all" && name, term: null };
    return [text, changed(changes), name === kind];
  });
  const windows = Object.keys(SPANS).map((name) => [
    name,
    changed({ window: name }),
    name === window,
  ]);
  return [choices("Kind", kinds), choices("Window", windows)];
}

function termBox() {
  const placeholder = "Look up a term, #hashtag or link";
  const box = h("input", { type: "search", required: true, placeholder, "aria-label": "Term" });
  const onsubmit = (event) => {
    event.preventDefault();
    const { kind } = current().state;
    go({ term: box.value.trim(), kind: kind !== "post" && kind });
  };
  return h("form", { class: "term-box", onsubmit }, box, h("button", {}, "Look up"));
}

/** A function that reads all that the view shows for an address. */
function loader() {
  const volumeOf = volumes();
  // How far the server's clock is ahead. Each live board tells it.
  let skew = 0;

  return async ({ locale, window, at, kind }, signal) => {
    const ask = (end) => get(["trends"], { locale, window, at: end, kind, limit: SHOWN }, signal);
    const board = await ask(at);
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

export function trends(root, signal) {
  const [load, nextSignal] = [loader(), inTurn(signal)];
  // `view` is what was last read, or null once that can no longer be vouched for.
  let state, view, readAt, opened;
  let [hasBeenLive, denialCount] = [false, 0];

  const locale = h("select", {
    "aria-label": "Language",
    onchange: () => go({ locale: locale.value === "all" ? null : locale.value, term: null }),
  });
  locale.append(h("option", { value: "all" }, "All languages"));
  const [span, pickers, standing, notice, instead] = [
    h("p"),
    h("div"),
    h("div"),
    h("div"),
    h("div"),
  ];
  const list = h("ol", { class: "board" });
  // A slider's own request may be overtaken by the next move.
  const when = timePicker((error) => error instanceof Problem && takeDown(error));
  const detail = trendDetail(signal);
  const denied = denials(signal, () => {
    denialCount += 1;
    follow(state);
  });
  const ranking = h("section", { class: "card ranking", "aria-label": "Ranking" }, [
    termBox(),
    list,
    instead,
    denied.element,
  ]);
  const columns = h("div", { class: "columns" }, ranking, detail.element);
  const controls = h("div", { class: "controls" }, standing, locale, pickers);
  const title = h("div", { class: "title" }, h("div", {}, h("h1", {}, "Trends"), span), controls);
  // Notices come and go, and would move a slider from under the pointer.
  root.append(title, when.element, notice, columns, denied.toast);

  function drawDetail() {
    const term = state.term ?? view?.board.items[0]?.term;
    const { locale, window, at } = state;
    if (!view) detail.close();
    else if (state.kind === "post") detail.showPost(term, view.board);
    else detail.showTerm(term, { locale, window, at }, denialCount);
    columns.classList.toggle("has-term", Boolean(view && state.term));
    return term;
  }

  function draw() {
    const { board, hours } = view;
    view.holdups = holdupsOf(board, view.isQuiet);
    fill(span, subtitle(view));
    fill(standing, freshness(board.freshness));
    fill(locale, languageOptions(view));
    locale.value = board.locale;
    const isOpening = view.isQuiet && opened?.board === boardOf(state) && !view.holdups.length;
    const hasPast = hours[0]?.end - HOUR < Date.parse(board.start) || board.history_from;
    fill(
      notice,
      view.holdups.map(holdup),
      isOpening && quiet(board, opened.why),
      !hasPast && board.items.length > 0 && state.kind !== "post" && young(),
    );
    when.show(view);
    const chosen = drawDetail();
    const rowOf = (trend, rank) =>
      row(trend, rank, trend.term === chosen, !trend.post && denied.button(trend.term));
    fill(
      list,
      board.items.map((trend, index) => rowOf(trend, index + 1)),
    );
    fill(
      instead,
      !board.items.length && whyEmpty(view, state.kind),
      board.discounted.length > 0 && [
        h("h3", { class: "held" }, "Held back: these would trend but for their discounts"),
        h(
          "ul",
          { class: "board" },
          board.discounted.map((trend) => rowOf(trend, null)),
        ),
      ],
    );
  }

  /** An old board may show what has been deleted or denied since. */
  function takeDown(problem) {
    view = ranking.ariaBusy = null;
    fill(span, "Not up to date");
    fill(standing, outdated());
    fill(notice, problem && trouble(problem));
    fill(list);
    fill(instead, empty("No board", "It could not be read. This page keeps trying."));
    drawDetail();
  }

  async function refresh(own) {
    const [found] = await Promise.all([load(state, own), denied.learn()]);
    own.throwIfAborted();
    const { board, isQuiet } = found;
    hasBeenLive ||= !isQuiet;
    // The time goes into the address, so that a copied link shows the same after more has come.
    if (!state.at && !hasBeenLive && board.latest && !holdupsOf(board, isQuiet).length) {
      const { at, why } = await found.opening();
      opened = { board: boardOf({ ...state, at }), why };
      return slide({ at });
    }
    [view, readAt, ranking.ariaBusy] = [found, Date.now(), null];
    draw();
  }

  /** On a narrow page the detail takes the board's place, so the reader is taken along. */
  function keepPlace(before) {
    if (state.term && !ranking.offsetParent) {
      detail.element.scrollIntoView();
      detail.title.focus({ preventScroll: true });
    } else if (before && !detail.element.offsetParent) {
      const left = [...ranking.querySelectorAll("a")].find(({ dataset }) => dataset.key === before);
      left?.scrollIntoView({ block: "center" });
      left?.focus();
    }
  }

  function follow(wanted) {
    const before = state;
    state = wanted;
    fill(pickers, pickersOf(state));
    if (view && boardOf(state) === boardOf(before) && !ranking.ariaBusy) {
      draw();
      if (state.term !== before.term) keepPlace(before.term);
    } else ranking.ariaBusy = "true";
    const own = nextSignal();
    repeat(own, REFRESH_MS, () => refresh(own), takeDown);
  }

  onHealth(signal, (health) => {
    if (!view || ranking.ariaBusy) return;
    // A frozen server is noticed here long before the board's own request gives up.
    if (health.trouble && Date.now() > readAt + 2 * REFRESH_MS) takeDown();
    else draw();
  });
  return follow;
}
