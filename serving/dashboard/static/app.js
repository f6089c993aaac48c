// Shows the view that the address names. A view is `(root, signal) => (state) => void`.

import { inTurn, repeat, session } from "./api.js";
import { explore } from "./explore.js";
import { hideHealth, showHealth } from "./frame.js";
import { checkHealth, forgetHealth, onHealth } from "./health.js";
import { pipeline } from "./pipeline.js";
import { current } from "./route.js";
import { signIn } from "./sign_in.js";
import { trends } from "./trends.js";

const VIEWS = { trends, pipeline, explore };
const HEALTH_MS = 3000;

const root = document.querySelector("main");
const signOut = document.getElementById("sign-out");
let visit;

function start() {
  visit = new AbortController();
  const { signal } = visit;
  const nextSignal = inTurn(signal);
  let shown, show;
  const follow = () => {
    const { view, state } = current();
    const name = Object.hasOwn(VIEWS, view) ? view : "trends";
    if (name !== shown) {
      shown = document.body.dataset.view = name;
      root.replaceChildren();
      show = VIEWS[name](root, nextSignal());
      for (const it of document.querySelectorAll("nav a")) {
        it.ariaCurrent = it.hash === `#/${name}` ? "page" : null;
        if (it.ariaCurrent) document.title = `${it.textContent} · Feedloom`;
      }
    }
    show(state);
  };
  onHealth(signal, (health) => showHealth(health, () => askForKey(false)));
  addEventListener("hashchange", follow, { signal });
  follow();
  signOut.hidden = !session.key;
  repeat(signal, HEALTH_MS, () => checkHealth(signal));
}

function askForKey(wasRefused) {
  visit.abort();
  session.key = null;
  signOut.hidden = true;
  forgetHealth();
  hideHealth();
  signIn(root, wasRefused, start);
}

addEventListener("unauthorized", () => askForKey(Boolean(session.key)));
signOut.addEventListener("click", () => askForKey(false));
start();
