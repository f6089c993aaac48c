// Shows the view that the address names. A view is `(root, signal) => (state) => void`.

import { get, inTurn, repeat, session } from "./api.js";
import { explore } from "./explore.js";
import { pipeline } from "./pipeline.js";
import { current } from "./route.js";
import { signIn } from "./sign_in.js";
import { trends } from "./trends.js";

const VIEWS = { trends, pipeline, explore };
const HEALTH_MS = 3000;

const root = document.querySelector("main");
const health = document.getElementById("health");
const signOut = document.getElementById("sign-out");
let visit;

function showHealth(tone, text) {
  Object.assign(health, { hidden: false, className: `pill ${tone}`, textContent: text });
}

async function checkHealth(signal) {
  const { problems } = await get(["status"], {}, signal);
  if (!problems.length) showHealth("good", "Healthy");
  else showHealth("warn", problems.length > 1 ? `${problems.length} problems` : "1 problem");
  health.title = problems.join("\n");
}

function start() {
  visit = new AbortController();
  const { signal } = visit;
  const nextSignal = inTurn(signal);
  let shown, show;
  const follow = () => {
    const { view, state } = current();
    const name = Object.hasOwn(VIEWS, view) ? view : "trends";
    if (name !== shown) {
      shown = name;
      root.replaceChildren();
      show = VIEWS[name](root, nextSignal());
      for (const it of document.querySelectorAll("nav a")) {
        it.ariaCurrent = it.hash === `#/${name}` ? "page" : null;
        if (it.ariaCurrent) document.title = `${it.textContent} · Feedloom`;
      }
    }
    show(state);
  };
  addEventListener("hashchange", follow, { signal });
  follow();
  signOut.hidden = !session.key;
  repeat(
    signal,
    HEALTH_MS,
    () => checkHealth(signal),
    () => showHealth("bad", "No answer"),
  );
}

function askForKey(wasRefused) {
  visit.abort();
  session.key = null;
  health.hidden = signOut.hidden = true;
  signIn(root, wasRefused, start);
}

addEventListener("unauthorized", () => askForKey(Boolean(session.key)));
signOut.addEventListener("click", () => askForKey(false));
start();
