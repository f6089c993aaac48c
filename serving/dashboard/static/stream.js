// Server-Sent Events, read with `fetch`, as `EventSource` cannot send the key.

import { address, authorization, repeat } from "./api.js";

const RECONNECT_MS = 3000;

async function* eventsOf(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = block.split("\n").map((line) => line.split(/: (.*)/s, 2));
      yield Object.fromEntries(fields);
    }
  }
}

/**
 * Calls `handlers[event](data)` until the signal ends it, and resumes after any break.
 * It keeps `stream.parameters.cursor` at the last event.
 */
export function listen({ parts, parameters }, handlers, signal) {
  async function connect() {
    const response = await fetch(address(parts, parameters), { headers: authorization(), signal });
    if (!response.ok) return response.body.cancel();
    for await (const { id, event, data } of eventsOf(response.body)) {
      parameters.cursor = id ?? parameters.cursor;
      handlers[event]?.(JSON.parse(data));
    }
  }
  // A break needs no words: the list's own checks go on, and say what is wrong.
  repeat(signal, RECONNECT_MS, () => connect().catch(() => {}));
}
