// The flow from the log to each projection.

import { sparkline } from "./charts.js";
import { h } from "./dom.js";
import { compact, count, duration, moment, several } from "./format.js";
import { AUTHORITIES, atMost } from "./health.js";
import { pill } from "./pipeline_cards.js";

const behind = (events) => atMost(events) + several(events, "event");

const TONES = { ok: "good", starting: "info", rebuilding: "info", stalled: "bad", stopped: "bad" };
const FRESH = ["ok", "rebuilding"];
const SPARK_SAMPLES = 60;

const cell = (name, value, note) =>
  h("div", { class: "cell" }, h("small", {}, name), h("strong", {}, value), h("small", {}, note));

const aside = (content, tone = "") => h("div", { class: `aside ${tone}` }, content);

/** Only a build has a bar: a full one beside a canary would read as finished. */
function rebuilding(rebuild) {
  const { verdict, progress, seconds_left, shadowed } = rebuild;
  const stage = verdict === "starting" ? verdict : rebuild.stage;
  const words = {
    building: `building: ${Math.floor(progress * 100)}%`,
    shadowing: "being compared with the live one",
    canary: `a canary for ${rebuild.canary_percent}% of readers, and not live until it is promoted`,
    held: "held, and not live until it is promoted",
    ready: "cutting over",
  };
  const [isBuilding, isDown] = [stage === "building", TONES[verdict] === "bad"];
  const whose = rebuild.expiring ? ", for expiry," : "";
  const facts = [
    `Generation ${rebuild.generation}${whose} is ${words[stage] ?? stage}`,
    isDown && verdict,
    isBuilding && seconds_left !== null && `${duration(seconds_left)} left`,
    shadowed && `${shadowed.differences} of ${shadowed.reads} shadow reads differ`,
    rebuild.error,
  ];
  const bar = isBuilding && h("progress", { max: 1, value: progress, "aria-label": "Rebuild" });
  const tone = isDown ? "bad" : ["canary", "held"].includes(stage) ? "warn" : "";
  return aside([bar, facts.filter(Boolean).join(" · ")], tone);
}

function asides({ rebuild, previous, replicas, error }) {
  const each = Object.entries(replicas).map(([name, { verdict }]) => `${name} is ${verdict}`);
  return [
    rebuild && rebuilding(rebuild),
    previous &&
      aside(`Generation ${previous.generation} is kept until ${moment(previous.retire_at)}`),
    each.length > 1 && aside(`Replicas: ${each.join(", ")}`),
    error && aside(error, "bad"),
  ];
}

export function projection(name, standing, known) {
  const { samples, tint, isOutdated, isLogUp, areReadsFailing } = known;
  const { verdict, events_per_second: rate, version, shards } = standing;
  const lags = samples.slice(-SPARK_SAMPLES).map((s) => s.projections[name]?.lag_seconds ?? 0);
  const isFresh = FRESH.includes(verdict);
  const stopsReads = areReadsFailing && AUTHORITIES.includes(name) && !isFresh;
  const tone = stopsReads && verdict !== "starting" ? "bad" : (TONES[verdict] ?? "warn");
  // Lag is measured from the log's end.
  const isLagKnown = isLogUp && !isOutdated;
  return h(
    "li",
    { class: "card projection", "data-name": name, "--tint": `var(--${tint})` },
    h("div", { class: "name" }, h("h3", {}, name), h("small", {}, standing.description)),
    isFresh && !isLogUp ? pill("", "unknown", isOutdated) : pill(tone, verdict, isOutdated),
    isLagKnown
      ? cell("Lag", duration(standing.lag_seconds), behind(standing.lag_events))
      : cell("Lag", "–", "unknown"),
    sparkline(lags.length > 1 ? lags : [0, 0], Math.max(...lags, 1)),
    cell("Rate", rate === null || isOutdated ? "–" : compact(rate), "events/s"),
    cell("Generation", count(standing.generation), `v${version} · ${several(shards, "shard")}`),
    stopsReads && aside("Reads answer 503 until it has caught up.", tone),
    asides(standing),
  );
}
