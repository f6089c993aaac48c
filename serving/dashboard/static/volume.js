// When there were posts. A bucket is `{ end, uses }`, and times are in milliseconds.

import { get } from "./api.js";

export const SLOT = 300_000;
export const HOUR = 12 * SLOT;
export const DAY = 24 * HOUR;
export const WINDOWS = { "5m": SLOT, "1h": HOUR, "24h": DAY };

// A day comes with this much of each neighbour, so that a slider can cross midnight.
const MARGIN = 3 * HOUR;
const KEPT_MS = 30_000;

/** The start of the day that a span with this end belongs to. */
export const dayOf = (end) => Math.floor((end - 1) / DAY) * DAY;

const read = (buckets, length) =>
  buckets.map(([start, uses]) => ({ end: Date.parse(start) + length, uses }));

export const within = (buckets, start, end) =>
  buckets.filter((bucket) => bucket.end > start && bucket.end <= end);

const total = (buckets) => buckets.reduce((sum, { uses }) => sum + uses, 0);

export const byDay = (hours) =>
  [...Map.groupBy(hours, ({ end }) => dayOf(end))].map(([day, own]) => ({ day, uses: total(own) }));

/** The end of the window with the most posts, of those whose last five minutes have some. */
function busiest(slots, length) {
  const windows = slots.map(({ end }) => ({ end, uses: total(within(slots, end - length, end)) }));
  return windows.reduce((best, next) => (next.uses > best.uses ? next : best), windows[0])?.end;
}

/** Gives a function for a locale's volume. It asks again only when an answer is old or behind. */
export function volumes() {
  const kept = new Map();
  let newestSlot;
  const ask = async (parameters, signal) => {
    const key = JSON.stringify(parameters);
    for (const [other, { until }] of kept) if (Date.now() > until) kept.delete(other);
    if (kept.has(key)) return kept.get(key).answer;
    const answer = await get(["volume"], parameters, signal);
    if (answer.hours.length && !answer.freshness.stale)
      kept.set(key, { answer, until: Date.now() + KEPT_MS });
    return answer;
  };

  return async (locale, latest, signal) => {
    // Newer posts, such as those of another import, would be missing from the sliders.
    const slot = Math.floor(Date.parse(latest) / SLOT);
    if (slot !== newestSlot) kept.clear();
    newestSlot = slot;
    const whole = await ask({ locale }, signal);
    const hours = read(whole.hours, HOUR);

    const slotsAround = async (day) => {
      const [start, end] = [day - MARGIN, day + DAY + MARGIN];
      const recent = within(read(whole.five_minutes, SLOT), start, end);
      // The oldest are dropped first, so if the first hour has all of its own, every hour has.
      const [first] = within(hours, start, end);
      if (!first || total(within(recent, start, first.end)) >= first.uses) return recent;
      const since = new Date(start).toISOString();
      return read((await ask({ locale, since }, signal)).five_minutes, SLOT);
    };
    const busiestOn = async (day, length) =>
      busiest(within(await slotsAround(day), day, day + DAY), length);
    const busiestOfAll = (length) => {
      const { end } = hours.reduce((best, hour) => (hour.uses >= best.uses ? hour : best));
      return busiestOn(dayOf(end), length);
    };
    /** The ends of the nearest slots with posts, before and after that span. */
    const nearest = async (start, end) => {
      const [isBefore, isAfter] = [(slot) => slot.end <= start, (slot) => slot.end > end];
      const around = (hour) => (hour ? slotsAround(dayOf(hour.end)) : []);
      const own = await slotsAround(dayOf(end));
      const earlier =
        own.findLast(isBefore) ?? (await around(hours.findLast(isBefore))).findLast(isBefore);
      const later = own.find(isAfter) ?? (await around(hours.find(isAfter))).find(isAfter);
      return { earlier: earlier?.end, later: later?.end };
    };
    return { hours, locales: whole.locales, slotsAround, busiestOn, busiestOfAll, nearest };
  };
}
