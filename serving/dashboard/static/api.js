// Requests to the API, and asking again while the page is in view.

const KEY = "api-key";
const PATIENCE_MS = 20_000;

export const session = {
  get key() {
    return sessionStorage.getItem(KEY);
  },
  set key(value) {
    if (value === null) sessionStorage.removeItem(KEY);
    else sessionStorage.setItem(KEY, value);
  },
};

export class Problem extends Error {
  constructor(status, document) {
    super(document.detail);
    this.status = status;
    this.position = document.position;
  }
}

/** `parts` are the steps of a path under /v1. */
export async function get(parts, parameters, signal) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  const url = `v1/${parts.map(encodeURIComponent).join("/")}?${new URLSearchParams(given)}`;
  // A header holds bytes, one to a character.
  const key = session.key && String.fromCharCode(...new TextEncoder().encode(session.key));
  let response, body;
  try {
    response = await fetch(url, {
      headers: key ? { Authorization: `Bearer ${key}` } : {},
      signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
    });
    body = await response.json();
  } catch {
    signal.throwIfAborted();
    throw new Problem(0, { detail: "Is `feedloom up` or `feedloom serve` still running?" });
  }
  signal.throwIfAborted();
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  if (!response.ok) throw new Problem(response.status, body);
  return body;
}

const rest = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** Runs `work` now and again after each pause, until the signal ends it. */
export async function repeat(signal, pauseMs, work, onProblem) {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    try {
      if (isFirst || !document.hidden) await work();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) throw error;
      onProblem(error);
    }
    await rest(pauseMs);
  }
}

/** Gives a function for new signals, each of which ends the one before. */
export function inTurn(parent) {
  let latest;
  return () => {
    latest?.abort();
    latest = new AbortController();
    return AbortSignal.any([parent, latest.signal]);
  };
}
