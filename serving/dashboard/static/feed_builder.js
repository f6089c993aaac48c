// Makes, changes and deletes a feed, beside a preview that follows the typing.

import { Problem, inTurn, send } from "./api.js";
import { fill, h } from "./dom.js";
import { documentOf, draftOf, feedForm, isUntouched } from "./feed_form.js";
import { readFeed } from "./feeds.js";
import { loading } from "./loading.js";
import { banner, empty, trouble } from "./notices.js";
import { go } from "./route.js";
import { emptyFeed } from "./sources.js";
import { timeline } from "./timeline.js";
import { findAccount } from "./viewer.js";

// A pause in the typing.
const SETTLE_MS = 400;

const refusal = (errors) => new Problem(422, { detail: "The feed has a fault.", errors });

const accountsIn = ({ owner_id, include }) => [
  owner_id,
  ...include.flatMap(({ owner, accounts }) => [owner, ...(accounts ?? [])]),
];

/** A document holds ids, and would take a @handle for one. `ids` has those known, by name. */
async function withIds(document, ids, signal) {
  const faults = [];
  async function idOf(name, field) {
    if (!name?.startsWith("@") || ids.has(name)) return ids.get(name) ?? name;
    const { account_id } = await findAccount(name, false, signal);
    if (account_id) ids.set(name, account_id);
    else faults.push({ field, detail: `no account has the handle ${name}` });
    return account_id;
  }
  document.owner_id = await idOf(document.owner_id, "owner_id");
  for (const [number, entry] of document.include.entries()) {
    entry.owner = await idOf(entry.owner, `include.${number}.owner`);
    for (const [place, name] of entry.accounts?.entries() ?? []) {
      entry.accounts[place] = await idOf(name, `include.${number}.accounts`);
    }
  }
  if (faults.length > 0) throw refusal(faults);
  return document;
}

/** A PUT replaces whatever has the id. */
async function requireUnchanged(id, draft, isNew, signal) {
  const fault = (detail) => refusal([{ field: "feed_id", detail }]);
  if (!id) throw fault("give it an id");
  const saved = await readFeed(id, signal).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (saved?.updated_at === draft.updated_at) return;
  if (isNew) throw fault("another feed has this id");
  draft.updated_at = saved?.updated_at;
  throw fault(`it was ${saved ? "changed" : "deleted"} meanwhile: save again to undo that`);
}

function builder(saved, viewer, drafts, signal) {
  const key = saved?.feed_id;
  if (!drafts.has(key)) drafts.set(key, draftOf(saved));
  const draft = drafts.get(key);
  const ids = new Map(saved ? accountsIn(saved).map((id) => [id, id]) : []);
  const [preview, outcome, deleting] = [h("div"), h("div"), h("div", { class: "deleting" })];
  const nextPreview = inTurn(signal);
  // Only saving judges the id, so a preview must leave its faults up.
  let faultsOfId = [];
  const showFaults = (faults = []) => form.showFaults([...faultsOfId, ...faults]);
  const form = feedForm(draft, !saved, (path) => {
    if (path === "feed_id") faultsOfId = [];
    fill(outcome);
    showPreview(SETTLE_MS);
  });

  function explain(problem) {
    showFaults(problem.errors);
    const title = "No preview, as the feed has a fault";
    return problem.errors ? empty(title, problem.errors[0].detail) : trouble(problem);
  }

  async function previewed(own, reload) {
    if (isUntouched(draft)) {
      showFaults();
      return empty("No preview yet", "Give the feed a source, such as the query `#cats`.");
    }
    const document = await withIds(documentOf(draft), ids, own);
    const read = (parameters, during) =>
      send("POST", ["feeds", "preview"], { viewer, ...parameters }, document, during);
    const whenEmpty = () => emptyFeed(document, viewer);
    const source = { viewer, read, isRanked: document.order !== "latest", whenEmpty };
    const parts = await timeline(source, reload, own);
    showFaults();
    return parts;
  }

  let timer;
  function showPreview(delayMs) {
    const show = () => preview.replaceChildren(loading(previewed, nextPreview(), explain));
    clearTimeout(timer);
    timer = setTimeout(show, delayMs);
  }

  function leave(feed) {
    drafts.delete(key);
    go({ feed, edit: null });
  }

  let isWriting = false;
  /** `write` gives the id of the feed to show next. */
  async function attempt(write) {
    if (isWriting) return;
    isWriting = true;
    fill(outcome);
    try {
      leave(await write());
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) throw error;
      const unplaced = form.showFaults(error.errors ?? []);
      faultsOfId = error.errors?.filter(({ field }) => field === "feed_id") ?? [];
      const isPlaced = error.errors && unplaced.length === 0;
      fill(outcome, isPlaced ? banner("bad", "Nothing was saved.") : trouble(error));
      form.revealFault();
    }
    isWriting = false;
  }

  async function save() {
    const id = key ?? draft.feed_id.trim();
    const document = await withIds(documentOf(draft), ids, signal);
    await requireUnchanged(id, draft, !saved, signal);
    await send("PUT", ["feeds", id], {}, document, signal);
    return id;
  }

  async function remove() {
    await send("DELETE", ["feeds", key], {}, undefined, signal);
    return null;
  }

  const button = (text, onclick, more) => h("button", { type: "button", onclick, ...more }, text);
  function offerDeleting(isAsking) {
    const hadFocus = deleting.contains(document.activeElement);
    const sure = button("Delete for good", () => attempt(remove), { class: "danger" });
    const other = button(isAsking ? "Keep it" : "Delete", () => offerDeleting(!isAsking));
    deleting.replaceChildren(...(isAsking ? [sure, other] : [other]));
    if (hadFocus) other.focus();
  }

  const onsubmit = (event) => {
    event.preventDefault();
    attempt(save);
  };
  const actions = [h("button", { class: "primary" }, "Save"), button("Cancel", () => leave(key))];
  if (saved) offerDeleting(false);
  showPreview(0);
  return h(
    "div",
    { class: "builder" },
    h(
      "form",
      { onsubmit },
      h("h2", {}, saved ? "Edit the feed" : "New feed"),
      form.element,
      outcome,
      h("div", { class: "actions" }, actions, deleting),
    ),
    h("section", { "aria-label": "Preview" }, h("h2", {}, "Preview"), preview),
  );
}

/** With no `id`, the feed is new. `drafts` keeps what is typed until it is saved or cancelled. */
export const feedBuilder = (id, viewer, drafts, signal) =>
  loading(async (own) => builder(id && (await readFeed(id, own)), viewer, drafts, own), signal);
