// The fields of a feed's document, each with a place for its faults.

import { h } from "./dom.js";
import { ORDERS } from "./feeds.js";

const KINDS = { query: "A search", accounts: "Accounts", list: "A list", home: "The viewer's home" };
const PLAIN = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

const entryDraft = (entry) => ({
  kind: Object.keys(KINDS).find((kind) => entry[kind] !== undefined),
  query: entry.query ?? "",
  accounts: entry.accounts?.join("\n") ?? "",
  list: entry.list ?? "",
  owner: entry.owner ?? "",
});

/** A draft has each field as it is typed. With no feed, it is of a new one. */
export const draftOf = (feed = {}) => ({
  feed_id: feed.feed_id ?? "",
  title: feed.title ?? "",
  description: feed.description ?? "",
  owner_id: feed.owner_id ?? "",
  public: feed.public ?? false,
  include: (feed.include ?? [{ query: "" }]).map(entryDraft),
  where: feed.where ?? "",
  min_likes: String(feed.min_likes || ""),
  order: feed.order ?? "latest",
  pinned: feed.pinned?.join("\n") ?? "",
  // Of the version that it changes.
  updated_at: feed.updated_at,
});

const ENTRIES = {
  query: ({ query }) => ({ query }),
  accounts: ({ accounts }) => ({ accounts: lines(accounts) }),
  list: ({ list, owner }) => ({ list: list.trim(), owner: owner.trim() || null }),
  home: () => ({ home: true }),
};

/** What is wrong with it is the server's to say, so even a number that is none goes as typed. */
export const documentOf = (draft) => ({
  title: draft.title || null,
  description: draft.description || null,
  owner_id: draft.owner_id.trim() || null,
  public: draft.public,
  include: draft.include.map((entry) => ENTRIES[entry.kind](entry)),
  where: draft.where.trim() || null,
  min_likes: Number.isFinite(+draft.min_likes) ? +draft.min_likes : draft.min_likes,
  order: draft.order,
  pinned: lines(draft.pinned),
});

export const isUntouched = ({ include }) =>
  include.length === 1 && include[0].kind !== "home" && !include[0][include[0].kind];

/** It changes `draft` as it is typed in, and then calls `onChange(path)`. */
export function feedForm(draft, isNew, onChange) {
  const faultOf = (path) => h("p", { class: "fault", id: `fault-${path}`, "aria-live": "polite" });

  /** `path` is its name in the server's faults, and ends with its name in `values`. */
  function field(label, values, path, control) {
    const [name, isBox] = [path.split(".").at(-1), control.type === "checkbox"];
    const property = isBox ? "checked" : "value";
    Object.assign(control, { name: path, [property]: values[name] });
    control.setAttribute("aria-describedby", `fault-${path}`);
    control.addEventListener("input", () => {
      values[name] = control[property];
      if (name === "kind") drawEntries(path);
      onChange(path);
    });
    const labelled = h("label", { class: isBox ? "check" : "field" }, label, control);
    return h("div", {}, labelled, faultOf(path));
  }

  const input = (placeholder, more) => h("input", { placeholder, ...PLAIN, ...more });
  const area = (placeholder) => h("textarea", { placeholder, rows: 2, ...PLAIN });
  const select = (options) =>
    h(
      "select",
      {},
      Object.entries(options).map(([value, text]) => h("option", { value }, text)),
    );

  function entryFields(entry, number) {
    const own = (label, name, control) => field(label, entry, `include.${number}.${name}`, control);
    const onclick = () => {
      draft.include.splice(number, 1);
      drawEntries("add");
      onChange();
    };
    const remove = { type: "button", onclick, "aria-label": `Remove source ${number + 1}` };
    const ofKind = {
      query: () => own("Query", "query", input("#cats OR #caturday")),
      accounts: () => own("Ids or @handles", "accounts", area("One on each line")),
      list: () => [
        own("List id", "list", input("vets")),
        own("List's owner", "owner", input("The feed's owner")),
      ],
    };
    const kind = own(`Source ${number + 1}`, "kind", select(KINDS));
    return h(
      "li",
      {},
      h("div", { class: "pair" }, kind, h("button", remove, "Remove")),
      ofKind[entry.kind]?.(),
      faultOf(`include.${number}`),
    );
  }

  const entries = h("ol", { class: "sources" });
  const control = (name) => element.querySelector(`[name="${name}"]`);
  function drawEntries(focused) {
    entries.replaceChildren(...draft.include.map(entryFields));
    if (focused) control(focused).focus();
  }
  function addEntry() {
    drawEntries(`include.${draft.include.push(entryDraft({ query: "" })) - 1}.kind`);
    onChange();
  }

  const own = (label, name, made) => field(label, draft, name, made);
  const element = h(
    "div",
    { class: "fields" },
    h(
      "div",
      { class: "pair" },
      own("Feed id", "feed_id", input("cats", { readonly: !isNew })),
      own("Title", "title", input("Cats")),
    ),
    entries,
    h(
      "div",
      {},
      h("button", { type: "button", name: "add", onclick: addEntry }, "Add a source"),
      faultOf("include"),
    ),
    own("Every post must match", "where", input("-is:reply lang:en")),
    h(
      "div",
      { class: "pair" },
      own("Least likes", "min_likes", input("0", { inputmode: "numeric" })),
      own("Order", "order", select(ORDERS)),
    ),
    own("Pinned posts", "pinned", area("One id on each line")),
    own("Description", "description", area()),
    own("Owner", "owner_id", input("An id, @handle, or nobody")),
    own("Public: others may read it", "public", h("input", { type: "checkbox" })),
  );
  drawEntries();

  /** Puts each fault at the nearest field, and gives those that have none. */
  function showFaults(faults) {
    for (const place of element.querySelectorAll(".fault")) place.textContent = "";
    for (const marked of element.querySelectorAll("[aria-invalid]")) marked.ariaInvalid = null;
    return faults.filter(({ field: named, detail }) => {
      // A fault of all the entries together has their name in its text.
      const [, path, text] = named ? [, named, detail] : (/^(include): (.*)/s.exec(detail) ?? []);
      for (const steps = path?.split(".") ?? []; steps.length > 0; steps.pop()) {
        const place = element.querySelector(`#${CSS.escape(`fault-${steps.join(".")}`)}`);
        if (!place) continue;
        place.append(place.textContent && "; ", text);
        const marked = control(steps.join("."));
        if (marked) marked.ariaInvalid = "true";
        return false;
      }
      return true;
    });
  }

  function revealFault() {
    element.querySelector(".fault:not(:empty)")?.scrollIntoView({ block: "center" });
    element.querySelector("[aria-invalid]")?.focus();
  }

  return { element, showFaults, revealFault };
}
