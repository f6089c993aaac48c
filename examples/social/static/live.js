// Server-Sent Events. `EventSource` cannot send the token, so it is traded for a ticket.

import { mine, session, write } from "./api.js";

const FIRST_PAUSE_MILLISECONDS = 1000;
const MAX_PAUSE_MILLISECONDS = 30_000;

/** Calls `on.item`, `on.remove`, `on.gap` and `on.open` until the signal is aborted. */
export function listen(route, cursor, on, signal) {
  let source, timer, attempt;
  let pause = FIRST_PAUSE_MILLISECONDS;

  async function connect() {
    source?.close();
    clearTimeout(timer);
    const mark = (attempt = Symbol());
    // A browser has only six connections to a host for all its tabs, so a hidden tab holds none.
    if (document.hidden || signal?.aborted) return;
    const answer = await write("POST", mine`stream-tickets`).catch(() => null);
    if (mark !== attempt) return;
    if (!answer) return connectLater();
    const query = new URLSearchParams({ ticket: answer.ticket, ...(cursor && { cursor }) });
    source = new EventSource(`${session.api}/v1/${route}?${query}`);
    for (const name of ["item", "remove", "gap"]) {
      source.addEventListener(name, (event) => {
        cursor = event.lastEventId;
        on[name](JSON.parse(event.data));
      });
    }
    source.onopen = () => {
      pause = FIRST_PAUSE_MILLISECONDS;
      on.open?.();
    };
    // It reconnects by itself, unless it is refused.
    source.onerror = () => source.readyState === EventSource.CLOSED && connectLater();
  }

  function connectLater() {
    timer = setTimeout(connect, pause);
    pause = Math.min(2 * pause, MAX_PAUSE_MILLISECONDS);
  }

  document.addEventListener("visibilitychange", connect, { signal });
  signal?.addEventListener("abort", connect);
  connect();
}
