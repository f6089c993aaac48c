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
    this.errors = document.errors;
  }
}

/** The header that carries the key, if there is one. */
export function authorization() {
  // A header holds bytes, one to a character.
  const key = session.key && String.fromCharCode(...new TextEncoder().encode(session.key));
  return key ? { Authorization: `Bearer ${key}` } : {};
}

/** Gives the answer's JSON, or throws a `Problem`, whose status is 0 if there was no answer. */
export async function request(url, { signal, method, body, patienceMs = PATIENCE_MS }) {
  let response, answer;
  try {
    response = await fetch(url, {
      method,
      headers: { ...authorization(), ...(body && { "Content-Type": "application/json" }) },
      body: body && JSON.stringify(body),
      signal: AbortSignal.any([signal, AbortSignal.timeout(patienceMs)]),
    });
    answer = await response.json();
  } catch {
    signal.throwIfAborted();
    throw new Problem(0, { detail: "Is `feedloom up` or `feedloom serve` still running?" });
  }
  signal.throwIfAborted();
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  if (!response.ok) throw new Problem(response.status, answer);
  return answer;
}

// A browser takes . and .. for steps between folders, however they are encoded.
const step = (id) => (id === "." || id === ".." ? `,${id}` : encodeURIComponent(id));

/** `parts` are a path's steps under /v1. A parameter is left out if empty, and repeated if a list. */
export function address(parts, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  const pairs = given.flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return `v1/${parts.map(step).join("/")}?${new URLSearchParams(pairs)}`;
}

export const get = (parts, parameters, signal) => request(address(parts, parameters), { signal });

export const send = (method, parts, parameters, body, signal) =>
  request(address(parts, parameters), { signal, method, body });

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
