// The browser calls Feedloom itself, with a token that is good for one account.

export const session = JSON.parse(localStorage.getItem("session"));

// Of the last writes. Each read waits for them, so nothing that was just done seems undone.
let positions = [];

export function startSession(started) {
  localStorage.setItem("session", JSON.stringify(started));
  location.reload();
}

export function endSession() {
  localStorage.removeItem("session");
  location.assign("/");
}

// A browser takes the ids . and .. for steps in a path, so Feedloom has them after a comma.
const stepOf = (id) => (/^\.\.?$/.test(id) ? `,${id}` : encodeURIComponent(id));
export const idOf = (step) => (/^,\.\.?$/.test(step) ? step.slice(1) : decodeURIComponent(step));

/** A template tag that percent-encodes what it is given: path`users/${id}`. */
export const path = (parts, ...ids) => String.raw({ raw: parts }, ...ids.map(stepOf));

/** A path under the account's own. */
export const mine = (parts, ...ids) => path`users/${session.id}/` + path(parts, ...ids);

export const mediaUrl = (url) => new URL(url, session.api).href;

export async function fetchJson(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401) endSession();
  const answer = await response.json();
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.detail), { status: response.status });
}

function call(method, route, body, headers = {}) {
  headers.Authorization = `Bearer ${session.token}`;
  return fetchJson(`${session.api}/v1/${route}`, { method, body, headers });
}

export function read(route, parameters = {}) {
  const min_position = [session.position, ...positions].filter(Boolean).join();
  const given = Object.entries({ ...parameters, min_position }).filter(([, value]) => value);
  const pairs = given.flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return call("GET", `${route}?${new URLSearchParams(pairs)}`);
}

export async function write(method, route, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const receipt = await call(method, route, JSON.stringify(body), headers);
  if (receipt.position) positions = [...positions.slice(-7), receipt.position];
  return receipt;
}

/** Makes or removes a like, a follow, a block and so on. */
export const set = (route, isWanted) => write(isWanted ? "PUT" : "DELETE", route);

/** Gives the reference that a post or a profile names. */
export async function upload(file) {
  const { media_id } = await write("POST", "media");
  return (await call("PUT", path`media/${media_id}`, file)).reference;
}
