// Choosing when the window ends: by day, by five minutes of that day, or by typing.

import { h } from "./dom.js";
import { clock, date, moment, several } from "./format.js";
import { go, slide } from "./route.js";
import { scrubber } from "./scrubber.js";
import { DAY, HOUR, SLOT, byDay, dayOf } from "./volume.js";

/** A time as the address has it. */
export const inAddress = (time) => new Date(time).toISOString().replace(/(:00)?\.000Z/, "Z");

/** Days without posts take no room, and busy ones take more, so that an event is easy to hit. */
function dayStops(hours, end) {
  const days = byDay([...hours, { end, uses: 0 }]).sort((one, other) => one.day - other.day);
  const mean = days.reduce((sum, { uses }) => sum + Math.sqrt(uses), 0) / days.length || 1;
  return days.map(({ day, uses }, index) => ({
    value: day,
    text: `${date(day)}: ${several(uses, "post")}`,
    uses,
    width: Math.max(Math.sqrt(uses), mean / 4),
    mark: { text: date(day), rank: index === days.length - 1 ? Infinity : uses },
  }));
}

function markOf(end) {
  const hours = [24, 12, 6, 3, 1, 1 / 2, 1 / 4].find((step) => end % (step * HOUR) === 0);
  return hours && { text: hours === 24 ? date(end) : clock(end), rank: hours };
}

/** Every five minutes from the first of those slots to the last, and on to the window's end. */
function slotStops(slots, end, now) {
  if (!slots.length) return [];
  const uses = new Map(slots.map((slot) => [slot.end, slot.uses]));
  const ends = [...uses.keys(), Math.ceil(end / SLOT) * SLOT];
  const [first, last] = [Math.min(...ends), Math.max(...ends)];
  return Array.from({ length: (last - first) / SLOT + 1 }, (_, index) => {
    const value = first + index * SLOT;
    const isNow = value >= now && value - SLOT < now;
    const mark = isNow ? { text: "now", rank: Infinity } : markOf(value);
    return {
      value,
      text: isNow ? "now" : moment(value),
      uses: uses.get(value) ?? 0,
      width: 1,
      mark,
    };
  });
}

export function timePicker(onProblem) {
  let shown;
  // A whole drag is one step for the back button.
  const moveTo = (end, isSameDrag) => {
    const isNow = end >= shown.now && end - SLOT < shown.now;
    (isSameDrag ? slide : go)({ at: isNow ? null : inAddress(end) });
  };
  const days = scrubber("Day", (day, isSameDrag) =>
    shown
      .busiestOn(day, shown.length)
      .then((end) => moveTo(end ?? Math.min(day + DAY, shown.now), isSameDrag), onProblem),
  );
  const slots = scrubber("End of the window", moveTo);

  const field = h("input", { type: "datetime-local", required: true, max: "9999-12-31T23:55" });
  let isEdited = false;
  field.addEventListener("input", () => (isEdited = true));
  const onsubmit = (event) => {
    event.preventDefault();
    isEdited = false;
    go({ at: `${field.value}Z` });
  };
  const form = h(
    "form",
    { onsubmit },
    h("label", { class: "field" }, "Up to (UTC)", field),
    h("button", {}, "Go"),
  );
  const sliders = h("div", {}, days.element, slots.element);

  /** The window has that `end` and `length`. `now` is the server's time. */
  const show = (times) => {
    const { hours, end, length, now } = times;
    const hasMoved = end !== shown?.end && !times.isNow;
    shown = times;
    days.show(dayStops(hours, end), dayOf(end), DAY);
    slots.show(slotStops(times.slots, end, now), end, length);
    if (hasMoved || !(isEdited || document.activeElement === field)) {
      field.value = new Date(times.isNow ? now : end).toISOString().slice(0, 16);
      isEdited = false;
    }
  };
  return { element: h("div", { class: "when" }, sliders, form), show };
}
