// Numbers and times for people. Times are in UTC, as everywhere in Feedloom.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const inUtc = (options) => new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
const day = inUtc({ dateStyle: "medium" });
const languages = new Intl.DisplayNames("en", { type: "language" });

export const count = (value) => whole.format(value);
export const compact = (value) => short.format(value);
export const percent = (share) => `${Math.round(share * 100)}%`;
export const several = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const language = (code) => (/^[a-z]{2}$/.test(code) ? languages.of(code) : code);

export const clock = (time) => new Date(time).toISOString().slice(11, 16);
export const date = (time) => day.format(new Date(time));
export const moment = (time) => `${date(time)}, ${clock(time)} UTC`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

export function ago(time) {
  const seconds = Math.max((Date.now() - Date.parse(time)) / 1000, 0);
  if (seconds < 60) return "just now";
  return seconds < 86_400 ? `${duration(Math.max(seconds, 90))} ago` : moment(time);
}
