// Choosing a board's language, kind and window, and a term.

import { h } from "./dom.js";
import { language } from "./format.js";
import { choices } from "./notices.js";
import { changed, current, go } from "./route.js";
import { WINDOWS } from "./volume.js";

const KINDS = { all: "All terms", hashtag: "Hashtags", link: "Links", post: "Posts" };

/** The window's languages come first, so that a choice is seldom an empty board. */
export function languageOptions({ board, locales }) {
  const option = (code) => h("option", { value: code }, language(code));
  const byName = (one, other) => language(one).localeCompare(language(other));
  const group = (label, codes) =>
    codes.length > 0 && h("optgroup", { label }, codes.toSorted(byName).map(option));
  const isOther = (code) => code !== "all" && !board.locales.includes(code);
  return [
    h("option", { value: "all" }, "All languages"),
    group("With posts about then", board.locales),
    group("At other times", [...new Set([...locales, board.locale])].filter(isOther)),
  ];
}

export function pickersOf({ kind = "all", window = "1h" }) {
  const kinds = Object.entries(KINDS).map(([name, text]) => {
    const changes = { kind: name !== "all" && name, term: null };
    return [text, changed(changes), name === kind];
  });
  const windows = Object.keys(WINDOWS).map((name) => [
    name,
    changed({ window: name }),
    name === window,
  ]);
  return [choices("Kind", kinds), choices("Window", windows)];
}

export function termBox() {
  const placeholder = "A term, #hashtag or link";
  const box = h("input", { type: "search", required: true, placeholder, "aria-label": "Term" });
  const onsubmit = (event) => {
    event.preventDefault();
    const { kind } = current().state;
    go({ term: box.value.trim(), kind: kind !== "post" && kind });
  };
  return h("form", { class: "term-box", onsubmit }, box, h("button", {}, "Look up"));
}
