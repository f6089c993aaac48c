// The cards of the Pipeline view that show one part of the status each.

import { h, theirs } from "./dom.js";
import { compact, count, duration, moment, percent } from "./format.js";
import { withCode } from "./notices.js";

export const card = (title, ...content) =>
  h("section", { class: "card", "aria-label": title }, h("h2", {}, title), content);

const note = (text) => h("p", { class: "muted" }, withCode(text));

function figures(byName) {
  const figure = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "figures" }, Object.entries(byName).map(figure));
}

/** While the server is silent, it gives the last word as past. */
export const pill = (tone, word, isOutdated) =>
  h("span", { class: `pill ${isOutdated ? "" : tone}` }, isOutdated ? `was ${word}` : word);

export const streams = ({ open, recent_gaps }) =>
  card(
    "Live streams",
    figures({ Open: count(open), "Gaps in 5 min": count(recent_gaps) }),
    note("On all servers. At a gap, a client has to read its first page again."),
  );

export function webhook(hook, isOutdated) {
  if (!hook) return card("Webhook", note("Off. `webhook.url` turns it on."));
  const isFailing = hook.waiting > 0 && hook.lag_seconds >= 5;
  const [tone, word] = !hook.up ? ["bad", "not sent"] : isFailing ? ["warn", "behind"] : ["good", "ok"];
  return card(
    "Webhook",
    pill(tone, word, isOutdated),
    figures({
      Lag: duration(hook.lag_seconds),
      Waiting: count(hook.waiting),
      Delivered: compact(hook.delivered),
      Dropped: compact(hook.dropped),
    }),
    hook.last_error &&
      h("p", { class: "muted" }, `Last error, ${moment(hook.last_error_at)}: `, theirs(hook.last_error)),
  );
}

export function expiry(rounds) {
  if (!rounds) {
    return card("Expiry", note("No round has run. `storage.expire_after_seconds` turns it on."));
  }
  const { checked_at, expired_before, expiring_before, waiting_for } = rounds;
  const left = [...waiting_for, "the log"].join(", ");
  return card(
    "Expiry",
    expiring_before &&
      h("p", {}, `Posts before ${moment(expiring_before)} are expiring. Still to do: ${left}.`),
    expired_before && h("p", {}, `Posts before ${moment(expired_before)} have expired.`),
    !expiring_before && !expired_before && h("p", {}, "Nothing was old enough."),
    note(`The last round began on ${moment(checked_at)}.`),
  );
}

export function relays(byName, isOutdated) {
  const relay = ([name, { up, waiting_rows, age_seconds, set_aside_rows, trouble }]) =>
    h(
      "li",
      {},
      h("span", {}, theirs(name), " ", pill(up ? "good" : "bad", up ? "up" : "down", isOutdated)),
      h(
        "small",
        {},
        `${count(waiting_rows)} waiting, for ${duration(age_seconds)} · `,
        `${count(set_aside_rows)} set aside`,
        trouble && [" · ", theirs(trouble)],
      ),
    );
  const each = Object.entries(byName);
  return each.length > 0 && card("Relays", h("ul", { class: "entries" }, each.map(relay)));
}

export function fanOut(stats) {
  const title = "Fan-out decisions";
  const pulled = stats.jobs_declined + stats.jobs_converted + stats.jobs_abandoned;
  const all = stats.jobs_admitted + stats.jobs_declined;
  if (!all) return card(title, note("None yet. Each post is pushed to inboxes, or left to pull."));
  const share = 1 - pulled / all;
  return card(
    title,
    h("p", {}, h("strong", {}, percent(share)), ` of ${count(all)} posts and reposts were pushed.`),
    h("progress", { max: 1, value: share, "aria-label": "Share pushed" }),
    figures({
      Admitted: compact(stats.jobs_admitted),
      "Left to pull": compact(stats.jobs_declined),
      "Converted to pull": compact(stats.jobs_converted),
      Buffered: compact(stats.buffered_entries ?? 0),
      Completed: compact(stats.jobs_completed),
      Retried: compact(stats.jobs_retried),
      Abandoned: compact(stats.jobs_abandoned),
      "References written": compact(stats.refs_written),
    }),
  );
}
