// Asks for the API key. It stays in this tab, and goes only into the Authorization header.

import { session } from "./api.js";
import { h } from "./dom.js";
import { withCode } from "./notices.js";

export function signIn(root, wasRefused, onKey) {
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    session.key = key.value.trim();
    onKey();
  };
  root.replaceChildren(
    h(
      "form",
      { class: "card sign-in", onsubmit },
      h("h1", {}, "Sign in"),
      h("p", {}, withCode("Give the server's `FEEDLOOM_AUTH__API_KEY`, or a key that may read.")),
      wasRefused && h("p", { class: "banner bad", role: "alert" }, "The server refused that key."),
      h("label", { class: "field" }, "API key", key),
      h("button", { class: "primary" }, "Sign in"),
    ),
  );
  key.focus();
}
