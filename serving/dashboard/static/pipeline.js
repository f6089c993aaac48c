// The pipeline's health: lag, rates, rebuilds, fan-out and dead letters.

import { get, repeat } from "./api.js";
import { timeChart } from "./charts.js";
import { fill, h, theirs } from "./dom.js";
import { compact, count, duration, moment, percent, several } from "./format.js";
import { banner, empty, trouble } from "./notices.js";
import { projection } from "./projections.js";

const REFRESH_MS = 1000;
const KEPT_SAMPLES = 300;
const RATE_SAMPLES = 5;
const TINTS = ["accent", "blue", "violet", "amber", "rose", "olive", "orchid", "slate"];
const tintOf = (index) => TINTS[index % TINTS.length];

const card = (title, ...content) => h("section", { class: "card" }, h("h2", {}, title), content);
const secondsOf = (sample) => Date.parse(sample.at) / 1000;

/** Events a second into the log, each over the last few samples. */
const appendRates = (samples) =>
  samples.map((it, index) => {
    const before = samples[Math.max(index - RATE_SAMPLES, 0)];
    const seconds = secondsOf(it) - secondsOf(before);
    return seconds > 0 ? Math.max(it.log_events - before.log_events, 0) / seconds : null;
  });

function log({ log }, rate) {
  return [
    h("h2", {}, "Event log"),
    h("strong", { class: "big" }, compact(log.events)),
    h("small", {}, `events in ${several(Object.keys(log.offsets).length, "partition")}`),
    h("strong", { class: "big" }, compact(rate ?? 0)),
    h("small", {}, "appended a second"),
  ];
}

function fanOut(stats) {
  const pulled = stats.jobs_declined + stats.jobs_converted + stats.jobs_abandoned;
  const all = stats.jobs_admitted + stats.jobs_declined;
  if (!all) return empty("No decisions yet", "Each post is pushed to inboxes, or left to pull.");
  const share = 1 - pulled / all;
  const figures = {
    Admitted: stats.jobs_admitted,
    "Left to pull": stats.jobs_declined,
    "Converted to pull": stats.jobs_converted,
    Buffered: stats.buffered_entries ?? 0,
    Completed: stats.jobs_completed,
    Retried: stats.jobs_retried,
    Abandoned: stats.jobs_abandoned,
    "References written": stats.refs_written,
  };
  const figure = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, compact(value)));
  return [
    h("p", {}, h("strong", {}, percent(share)), ` of ${count(all)} posts and reposts were pushed.`),
    h("progress", { max: 1, value: share, "aria-label": "Share pushed" }),
    h("dl", { class: "figures" }, Object.entries(figures).map(figure)),
  ];
}

function deadLetters(total, letters) {
  if (!total) return empty("None", "Every record on the log was a valid event.");
  const letter = (it) =>
    h(
      "li",
      {},
      theirs(it.reason),
      h("small", {}, `${it.projection} · ${it.partition}:${it.offset} · ${moment(it.rejected_at)}`),
    );
  return [
    h("p", {}, `${count(total)} set aside. See `, h("code", {}, "feedloom dead-letters"), "."),
    h("ul", { class: "letters" }, letters.map(letter)),
  ];
}

export function pipeline(root, signal) {
  const [notices, lags, decisions, rejects] = [h("div"), h("div"), h("div"), h("div")];
  const source = h("section", { class: "card log" });
  const flows = h("ul", { class: "projections", "aria-label": "Projections" });
  const rates = timeChart(signal, {
    label: "Events appended a second",
    height: 170,
    series: [{ label: "Appended", tint: "accent", isFilled: true }],
  });
  const subtitle = "Each projection reads the log at its own pace. Lag is measured outside it.";
  root.append(
    h("div", { class: "title" }, h("div", {}, h("h1", {}, "Pipeline"), h("p", {}, subtitle))),
    notices,
    h("div", { class: "flow" }, source, flows),
    h(
      "div",
      { class: "pairs" },
      card("Lag", lags),
      card("Events a second", rates.element),
      card("Fan-out decisions", decisions),
      card("Dead letters", rejects),
    ),
  );
  let samples = [];
  let lagChart, shownLetters;

  async function catchUpSamples() {
    const missed = samples.length ? Date.now() - samples.fetchedAt : Infinity;
    const limit = Math.min(Math.ceil(missed / 1000) + 3, KEPT_SAMPLES);
    const recent = (await get(["status", "history"], { limit }, signal)).samples;
    const older = samples.filter((it) => !recent.length || it.at < recent[0].at);
    samples = Object.assign([...older, ...recent].slice(-KEPT_SAMPLES), { fetchedAt: Date.now() });
  }

  function drawCharts(names) {
    if (!lagChart) {
      const series = names.map((label, index) => ({ label, tint: tintOf(index) }));
      const label = "Lag of each projection";
      lagChart = timeChart(signal, { label, series, height: 170, least: 0.5, format: duration });
      lags.append(lagChart.element);
    }
    const times = samples.map(secondsOf);
    const lagOf = (name) => samples.map((it) => it.projections[name]?.lag_seconds ?? null);
    lagChart.show([times, ...names.map(lagOf)]);
    rates.show([times, appendRates(samples)]);
  }

  async function refresh() {
    const [status] = await Promise.all([get(["status"], {}, signal), catchUpSamples()]);
    const each = Object.entries(status.projections);
    const said = [...new Set([...status.problems, ...status.warnings])];
    fill(
      notices,
      said.length > 0 &&
        banner(
          "warn",
          said.map((it) => h("span", { class: "line" }, it)),
        ),
    );
    fill(source, log(status, appendRates(samples).at(-1)));
    fill(
      flows,
      each.map(([name, it], index) => projection(name, it, samples, tintOf(index))),
    );
    fill(decisions, fanOut(status.projections.home.stats));
    drawCharts(Object.keys(status.projections));
    // Reading letters may scan a topic, so they are read again only when their count moves.
    const total = each.reduce((sum, [, it]) => sum + it.dead_letters, 0);
    if (total !== shownLetters) {
      const found = total ? await get(["status", "dead-letters"], { limit: 6 }, signal) : {};
      fill(rejects, deadLetters(total, found.items));
      shownLetters = total;
    }
  }

  repeat(signal, REFRESH_MS, refresh, (problem) => fill(notices, trouble(problem)));
  return () => {};
}
