// A row of the board, and the figures that it shares with the detail.

import { sparkline } from "./charts.js";
import { h, theirs } from "./dom.js";
import { count, percent } from "./format.js";
import { nameOf } from "./posts.js";
import { changed } from "./route.js";

// A discount's least share that is worth a word, its badge, and what it means.
const DISCOUNTS = {
  pasted_text: [0.1, "pasted", "of its authors pasted near-identical text"],
  new_accounts: [0.1, "new accounts", "of its accounts are new, beyond the usual share"],
  repeats: [0.9, "repeats", "of its uses repeat an author who was already counted"],
};
// A lighter discount is told in the detail, but earns no badge on the board.
const HEAVY = 0.4;
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

export const discountsOf = (discounts) =>
  Object.entries(DISCOUNTS)
    .filter(([name, [least]]) => discounts[name] >= least)
    .map(([name, [, badge, why]]) => ({
      badge: discounts[name] >= HEAVY && badge,
      why: `${percent(discounts[name])} ${why}`,
    }));

/** An estimate keeps only the digits that mean something. */
export const authorsOf = ({ authors, is_estimate }) =>
  is_estimate ? h("span", { title: "An estimate" }, `≈${rough.format(authors)}`) : count(authors);

export function lift({ authors, expected_authors }) {
  if (expected_authors < 0.5) return authors ? "new" : "–";
  return `${rough.format(authors / expected_authors)}×`;
}

export const isLink = (term) => /^https?:\/\//i.test(term);

const gist = ({ content_warning, text }) =>
  theirs(content_warning ? `Warning: ${content_warning}` : text);

/** What a row is called, and its second line. */
function namesOf({ term, related, post, sample }) {
  if (post) return [nameOf(post.author_id, post.author_handle), gist(post)];
  if (isLink(term)) return [term.replace(/^.+?\/\//, ""), sample && gist(sample)];
  return [term, related.slice(0, 5).map((other, index) => [index > 0 && " · ", theirs(other)])];
}

/** `rank` is null for one that is held back. `action` stands beside its link. */
export function row(trend, rank, isChosen, action) {
  const { term } = trend;
  const [name, more] = namesOf(trend);
  const badges = discountsOf(trend.discounts).map(
    ({ badge, why }) => badge && h("span", { class: "tag warn", title: why }, badge),
  );
  const link = h(
    "a",
    { href: changed({ term }), "aria-current": isChosen && "true", "data-key": term },
    h("span", { class: "rank" }, rank ?? "–"),
    h(
      "span",
      { class: "names" },
      h("span", {}, h("strong", {}, theirs(name)), badges),
      h("small", {}, more),
    ),
    trend.series.length > 1 ? sparkline(trend.series) : h("span", { class: "spark" }),
    h(
      "span",
      { class: "size" },
      h("strong", {}, authorsOf(trend), h("small", {}, trend.post ? " accounts" : " authors")),
      h("small", {}, lift(trend) === "new" ? "new" : `${lift(trend)} usual`),
    ),
  );
  return h("li", {}, link, action);
}
