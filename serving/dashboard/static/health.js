// What the page knows of the server, for every view. `health.trouble` is null, or one of:
//   "silent"       it does not answer
//   "unavailable"  it answers, but reads of posts get 503
//   "forbidden"    this key may not read
// The frame then says so, and greys the view. A view must drop its own claims, such as "Live".

import { Problem, request } from "./api.js";

// Both routes answer whatever is down, so a longer wait is a frozen server or a lost network.
const PATIENCE_MS = 5000;
const TROUBLES = { 0: "silent", 403: "forbidden", 503: "unavailable" };

// Every read needs these two.
export const AUTHORITIES = ["posts", "graph"];

/** `status` is the last answer of /v1/status, and `answeredAt` its time. */
const UNKNOWN = { trouble: null, detail: null, status: null, answeredAt: null };
export const health = { ...UNKNOWN };
export const forgetHealth = () => Object.assign(health, UNKNOWN);

/** To go before a number of the log's events, which on Kafka counts its markers too. */
export const atMost = (events) => (events && health.status?.log.has_markers ? "up to " : "");

export const troubleOf = (problem) => TROUBLES[problem.status] ?? null;

/** Calls `listener(health)` after each check, until the signal ends it. */
export const onHealth = (signal, listener) =>
  addEventListener("health", () => listener(health), { signal });

let [begun, told] = [0, 0];

export async function checkHealth(signal) {
  const turn = ++begun;
  const options = { signal, patienceMs: PATIENCE_MS };
  const [status, ready] = await Promise.allSettled([
    request("v1/status", options),
    request("readyz", options),
  ]);
  signal.throwIfAborted();
  const problem = status.reason ?? ready.reason;
  if (problem && !(problem instanceof Problem)) throw problem;
  if (turn < told) return;
  told = turn;
  // A status that fails for any other cause tells as little as silence.
  const lack = status.reason && (troubleOf(problem) === "forbidden" ? "forbidden" : "silent");
  health.trouble = lack ?? (problem?.status === 503 ? "unavailable" : null);
  health.detail = problem?.status ? problem.message : null;
  if (status.value) Object.assign(health, { status: status.value, answeredAt: Date.now() });
  dispatchEvent(new Event("health"));
}
