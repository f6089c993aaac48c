// A slider drawn on bars of volume. Each bar is a stop: `{ value, text, uses, width, mark }`.

import { fill, h, svg } from "./dom.js";

const SETTLE_MS = 200;
const MARK_PIXELS = 96;
const KEY_STEPS = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -12,
  PageUp: 12,
};

/** Gives each stop its place, as shares of the slider's length. */
function laidOut(stops) {
  const whole = stops.reduce((sum, { width }) => sum + width, 0);
  let left = 0;
  return stops.map((stop) => {
    const placed = { ...stop, left, width: stop.width / whole };
    left += placed.width;
    return { ...placed, middle: left - placed.width / 2 };
  });
}

function bars(stops, isChosen) {
  const top = Math.max(...stops.map(({ uses }) => uses), 1);
  const bar = ({ left, width, uses }) => {
    const [gap, height] = [Math.min(width / 5, 0.002), Math.max(Math.sqrt(uses / top), 0.08)];
    return uses ? `M${left + gap / 2},1v${-height}h${width - gap}V1z` : "";
  };
  return svg(
    "svg",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { d: stops.map(bar).join("") }),
    svg("path", { d: stops.filter(isChosen).map(bar).join(""), class: "chosen" }),
  );
}

/** As many as fit, by their `rank`. */
function marks(stops, pixels) {
  const room = MARK_PIXELS / pixels;
  const kept = [];
  for (const { mark, middle } of stops.filter(({ mark }) => mark).sort(byRank)) {
    const place = Math.min(Math.max(middle, room / 2.4), 1 - room / 2.4);
    if (kept.every((other) => Math.abs(other.place - place) >= room)) kept.push({ ...mark, place });
  }
  return kept.map(({ text, place }) => h("span", { "--place": place }, text));
}

const byRank = (one, other) => other.mark.rank - one.mark.rank;

/** `onPick(value, isSameDrag)` is called whenever the thumb rests on another stop. */
export function scrubber(label, onPick) {
  const [picture, axis] = [h("div", { class: "volume" }), h("div", { class: "marks" })];
  const slider = h("input", { type: "range", min: 0, max: 1, step: "any", "aria-label": label });
  const element = h("div", { class: "scrubber", hidden: true }, picture, slider, axis);
  let stops, span, index, settling;
  // While the pointer is down: whether that drag has picked a stop yet.
  let drag = null;
  // What `show` was given during a drag. The bars must not shift under the pointer.
  let deferred = null;

  const draw = () => {
    const { value: end, text } = stops[index];
    const isChosen = ({ value }) => value <= end && value > end - span;
    slider.ariaValueText = slider.title = text;
    fill(picture, bars(stops, isChosen));
  };
  const moveTo = (wanted) => {
    if (wanted === index || !stops[wanted]) return;
    index = wanted;
    draw();
    clearTimeout(settling);
    const ownDrag = drag;
    const timer = (settling = setTimeout(async () => {
      const isSameDrag = ownDrag?.hasPicked;
      if (ownDrag) ownDrag.hasPicked = true;
      deferred = null;
      if (element.isConnected) await onPick(stops[index].value, isSameDrag);
      if (settling === timer) settling = null;
    }, SETTLE_MS));
  };
  slider.addEventListener("input", () => {
    moveTo(stops.findLastIndex(({ left }) => left <= slider.valueAsNumber));
  });
  // The browser's own steps are equal, and the bars are not.
  slider.addEventListener("keydown", (event) => {
    if (!KEY_STEPS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    moveTo(Math.min(Math.max(index + KEY_STEPS[event.key], 0), stops.length - 1));
    slider.value = stops[index].middle;
  });
  slider.addEventListener("pointerdown", () => (drag = { hasPicked: false }));
  const release = () => {
    drag = null;
    if (deferred) show(...deferred);
  };
  for (const name of ["pointerup", "pointercancel", "blur"]) slider.addEventListener(name, release);

  /** The thumb goes to the first stop from `value` on, and lights the `length` up to there. */
  const show = (given, value, length) => {
    deferred = drag && [given, value, length];
    if (settling || drag) return;
    element.hidden = given.length < 2;
    if (element.hidden) return;
    [stops, span] = [laidOut(given), length];
    index = stops.findIndex((stop) => stop.value >= value);
    if (index < 0) index = stops.length - 1;
    slider.value = stops[index].middle;
    draw();
    fill(axis, marks(stops, element.clientWidth));
  };
  return { element, show };
}
