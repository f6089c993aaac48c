// Whose view it is. Reads take any id, so the name is looked up first.

import { get } from "./api.js";
import { h, theirs } from "./dom.js";
import { banner, empty } from "./notices.js";
import { nameOf } from "./posts.js";
import { changed } from "./route.js";

const STATES = {
  suspended: "is suspended. Nobody sees its posts, and it cannot write.",
  deleted: "is deleted. Nobody sees its posts, and its own token would read only what is public.",
  unknown: "has no profile, posts, follows or likes, so it gets what any new account would.",
};

export const findAccount = (name, isId, signal) =>
  get(["trace", "accounts", name], { is_id: Boolean(isId) }, signal);

/** With no account, it is the public's. */
export function viewingAs(account) {
  const line = (who, more) => h("p", { class: "viewer" }, h("span", {}, "Viewing as ", who), more);
  if (!account) return line(h("strong", {}, "the public"));
  const { account_id: id, handle, status, is_withheld } = account;
  const name = () => h("strong", {}, theirs(nameOf(id, handle)));
  const leave = h("a", { href: changed({ account: null, id: null }) }, "View as the public");
  const state = STATES[status] ?? (is_withheld && "is taken down. Nobody else sees its posts.");
  return [
    line([name(), handle && h("small", {}, " id ", theirs(id))], leave),
    state && banner("warn", name(), " ", state),
  ];
}

export function noSuchAccount(name, { account_id, did_you_mean: other, freshness }) {
  const title = [account_id ? "No account has the id " : "No account has the handle ", theirs(name)];
  const advice = account_id ? "Ids are case-sensitive, and a handle starts with `@`." : "";
  const isBehind = freshness.stale || freshness.degraded.length > 0;
  const doubt = isBehind ? " The projections are behind, so it may just not be known yet." : "";
  return empty(
    title,
    `Check its spelling. ${advice}${doubt}`,
    other && h("a", { href: changed({ account: other, id: null }) }, "Open ", theirs(other)),
    h("a", { href: changed({ id: true }) }, "Read as this id anyway"),
  );
}
