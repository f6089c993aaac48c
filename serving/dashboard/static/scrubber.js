// A slider over the times that have posts, drawn on their volume. Idle stretches take no room.

import { fill, h, svg } from "./dom.js";
import { clock, date, moment } from "./format.js";

const MINUTE = 60_000;
const MOST_BARS = 160;
const ENOUGH_HOURS = 36;
const SETTLE_MS = 150;

/** The ends of the buckets that a window can usefully end at, with posts a minute. */
export function stopsOf(volume, window) {
  const read = (buckets, minutes) =>
    buckets.map(([start, uses]) => ({
      end: Date.parse(start) + minutes * MINUTE,
      rate: uses / minutes,
    }));
  const hours = read(volume.hours, 60);
  const fine = read(volume.five_minutes, 5);
  if (!fine.length || (window !== "5m" && hours.length >= ENOUGH_HOURS)) return hours;
  return [...hours.filter((it) => it.end < fine[0].end), ...fine];
}

function bars(stops, chosen) {
  const each = Math.ceil(stops.length / MOST_BARS);
  const heights = [];
  stops.forEach((it, index) => {
    const bar = Math.floor(index / each);
    heights[bar] = Math.max(heights[bar] ?? 0, Math.sqrt(it.rate));
  });
  const top = Math.max(...heights);
  const gap = Math.min(heights.length / 400, 0.25);
  return svg(
    "svg",
    { viewBox: `0 0 ${heights.length} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
    heights.map((it, bar) => {
      const height = Math.max(it / top, 0.06);
      const box = { x: bar + gap / 2, y: 1 - height, width: 1 - gap, height };
      return svg("rect", { ...box, class: chosen(stops[bar * each], each) && "chosen" });
    }),
  );
}

/** `onPick` gets a time, or null at the live end. */
export function scrubber(onPick) {
  const picture = h("div", { class: "volume" });
  const ends = h("div", { class: "ends" });
  const slider = h("input", { type: "range", min: 0, "aria-label": "End of the window" });
  const element = h("div", { class: "scrubber", hidden: true }, picture, slider, ends);
  let shown, settling;

  const picked = () => {
    const { end } = shown.stops[slider.valueAsNumber];
    return end > Date.now() ? null : end;
  };
  const draw = (at) => {
    const { stops, windowMs } = shown;
    const end = stops[slider.valueAsNumber].end;
    const inWindow = (stop, each) => {
      const last = stops[Math.min(stops.indexOf(stop) + each, stops.length) - 1];
      return stop.end <= end && last.end > end - windowMs;
    };
    const edge = ({ end }) => (end > Date.now() ? "now" : `${date(end)}, ${clock(end)}`);
    const label = at === null ? "Live" : moment(at);
    slider.ariaValueText = label;
    fill(picture, bars(stops, inWindow));
    fill(ends, h("span", {}, edge(stops[0])), h("b", {}, label), h("span", {}, edge(stops.at(-1))));
  };
  slider.addEventListener("input", () => {
    const at = picked();
    draw(at);
    clearTimeout(settling);
    settling = setTimeout(() => {
      settling = null;
      if (element.isConnected) onPick(at && new Date(at).toISOString().replace(":00.000", ""));
    }, SETTLE_MS);
  });

  /** `at` is in milliseconds, or null for live. */
  const show = (stops, at, windowMs) => {
    element.hidden = stops.length < 2;
    if (element.hidden || settling) return;
    shown = { stops, windowMs };
    const index = at === null ? -1 : stops.findIndex((it) => it.end >= at);
    slider.max = stops.length - 1;
    slider.value = index < 0 ? slider.max : index;
    element.style.setProperty("--stops", stops.length);
    draw(at);
  };
  return { element, show };
}
