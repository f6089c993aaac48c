// The Trends view: a board of terms, links or posts, its pickers, and the chosen one's detail.

import { Problem, inTurn, repeat } from "./api.js";
import { fill, h } from "./dom.js";
import { onHealth } from "./health.js";
import { empty, freshness, outdated, trouble } from "./notices.js";
import { go, slide } from "./route.js";
import { timePicker } from "./time_picker.js";
import { denials } from "./trend_denials.js";
import { trendDetail } from "./trend_detail.js";
import { loader } from "./trend_loader.js";
import { cutShort, holdup, holdupsOf, quiet, subtitle, whyEmpty, young } from "./trend_notices.js";
import { languageOptions, pickersOf, termBox } from "./trend_pickers.js";
import { row } from "./trend_rows.js";
import { HOUR } from "./volume.js";

const REFRESH_MS = 3000;

/** All of an address that bears on the board. */
const boardOf = ({ locale, window, at, kind }) => JSON.stringify([locale, window, at, kind]);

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
  const [span, pickers, standing, notice] = [h("p"), h("div"), h("div"), h("div")];
  const [list, instead] = [h("ol", { class: "board" }), h("div")];
  // A slider's own request may be overtaken by the next move.
  const when = timePicker((error) => error instanceof Problem && takeDown(error));
  const detail = trendDetail(signal);
  const denied = denials(signal, {
    onAllowed: () => isSettled() && draw(),
    onChange: () => {
      denialCount += 1;
      follow(state);
    },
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

  /** Whether what was last read belongs to the present address. */
  const isSettled = () => view && !ranking.ariaBusy;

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
      cutShort(board),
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
    const anew = problem?.status === 400 && h("a", { href: "#/trends" }, "Start again");
    const advice = anew ? "The address is wrong." : "It could not be read. This page keeps trying.";
    fill(instead, empty("No board", advice, anew));
    drawDetail();
  }

  async function refresh(own) {
    denied.learn();
    const found = await load(state, own);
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
    if (isSettled() && boardOf(state) === boardOf(before)) {
      draw();
      if (state.term !== before.term) keepPlace(before.term);
    } else ranking.ariaBusy = "true";
    const own = nextSignal();
    repeat(own, REFRESH_MS, () => refresh(own), takeDown);
  }

  onHealth(signal, (health) => {
    if (!isSettled()) return;
    // A frozen server is noticed here long before the board's own request gives up.
    if (health.trouble && Date.now() > readAt + 2 * REFRESH_MS) takeDown();
    else draw();
  });
  return follow;
}
