// The pipeline's health: what needs an operator, each projection, and the cards below them.

import { get, repeat } from "./api.js";
import { timeChart } from "./charts.js";
import { deadLetters } from "./dead_letters.js";
import { fill, h } from "./dom.js";
import { compact, count, duration, several } from "./format.js";
import { atMost, checkHealth, health, onHealth } from "./health.js";
import { banner, withCode } from "./notices.js";
import { card, expiry, fanOut, relays, streams, webhook } from "./pipeline_cards.js";
import { projection } from "./projections.js";

const REFRESH_MS = 1000;
const KEPT_SAMPLES = 300;
const RATE_SAMPLES = 5;
// A server takes a sample each second, so a longer step is a time when none ran.
const BREAK_SECONDS = 10;
const TINTS = ["accent", "blue", "violet", "amber", "rose", "olive", "orchid", "slate", "ink"];
const tintOf = (index) => TINTS[index % TINTS.length];

const secondsOf = (sample) => Date.parse(sample.at) / 1000;

/** Events a second into the log, each over the last few samples. */
const appendRates = (samples) =>
  samples.map((sample, index) => {
    const before = samples[Math.max(index - RATE_SAMPLES, 0)];
    const seconds = secondsOf(sample) - secondsOf(before);
    return seconds > 0 ? Math.max(sample.log_events - before.log_events, 0) / seconds : null;
  });

function log({ log, outbox }, rate) {
  const waiting = `wait in the outbox, for ${duration(outbox.age_seconds)}`;
  const figure = (value, words) => [h("strong", { class: "big" }, value), h("small", {}, words)];
  return [
    h("h2", {}, "Event log"),
    figure(
      atMost(log.events) + compact(log.events),
      `events in ${several(Object.keys(log.offsets).length, "partition")}`,
    ),
    figure(typeof rate === "number" && log.up ? compact(rate) : "–", "appended a second"),
    outbox.age_seconds >= 1 && figure(count(outbox.events), waiting),
  ];
}

function notices({ problems, warnings, projections }) {
  const line = (text) => h("span", {}, withCode(text));
  const others = warnings.filter((warning) => !problems.includes(warning));
  if (Object.values(projections).some((standing) => standing.dead_letters)) {
    others.push("some records were set aside as dead letters, which are listed below");
  }
  return [
    problems.length > 0 && banner("bad problems", problems.map(line)),
    others.length > 0 && banner("warn warnings", others.map(line)),
  ];
}

export function pipeline(root, signal) {
  const [said, lags, cards] = [h("div"), h("div"), h("div", { class: "cards" })];
  const source = h("section", { class: "card log" });
  const flows = h("ul", { class: "projections", "aria-label": "Projections" });
  const letters = deadLetters(signal);
  const rates = timeChart(signal, {
    label: "Events appended a second",
    height: 170,
    series: [{ label: "Appended", tint: "accent", isFilled: true }],
  });
  const content = h(
    "div",
    { hidden: true },
    said,
    h("div", { class: "flow" }, source, flows),
    h(
      "div",
      { class: "pairs" },
      card("Lag", lags),
      card("Events a second", rates.element),
      card("Dead letters", letters.element),
      cards,
    ),
  );
  const subtitle = "Each projection reads the log at its own pace. Lag is measured outside it.";
  root.append(
    h("div", { class: "title" }, h("div", {}, h("h1", {}, "Pipeline"), h("p", {}, subtitle))),
    content,
  );
  let samples = [];
  let lagChart;

  async function catchUpSamples() {
    const missed = samples.length ? Date.now() - samples.fetchedAt : Infinity;
    const limit = Math.min(Math.ceil(missed / 1000) + 3, KEPT_SAMPLES);
    const recent = (await get(["status", "history"], { limit }, signal)).samples;
    const older = samples.filter((sample) => !recent.length || sample.at < recent[0].at);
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
    const broken = (values) =>
      values.map((value, index) => (times[index] - times[index - 1] > BREAK_SECONDS ? null : value));
    const lagOf = (name) => samples.map((sample) => sample.projections[name]?.lag_seconds ?? null);
    lagChart.show([times, ...names.map(lagOf).map(broken)]);
    rates.show([times, broken(appendRates(samples))]);
  }

  function draw() {
    const { status, trouble } = health;
    content.hidden = !status || trouble === "forbidden";
    if (content.hidden) return;
    const isOutdated = trouble === "silent";
    const known = { isOutdated, isLogUp: status.log.up, areReadsFailing: trouble === "unavailable" };
    fill(said, notices(status));
    fill(source, log(status, isOutdated ? null : appendRates(samples).at(-1)));
    fill(
      flows,
      Object.entries(status.projections).map(([name, standing], index) =>
        projection(name, standing, { ...known, samples, tint: tintOf(index) }),
      ),
    );
    fill(
      cards,
      fanOut(status.projections.home.stats),
      streams(status.streams),
      webhook(status.webhook, isOutdated),
      expiry(status.expiry),
      relays(status.relays, isOutdated),
    );
    drawCharts(Object.keys(status.projections));
    if (!isOutdated) letters.follow(status.projections);
  }

  onHealth(signal, draw);
  repeat(signal, REFRESH_MS, () => checkHealth(signal));
  // A failure here is the health check's too, which reports it.
  repeat(signal, REFRESH_MS, catchUpSamples, () => {});
  return (state) => letters.turnTo(state.after);
}
