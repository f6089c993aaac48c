// The frame around every screen, and the choice of a screen by the address's fragment.

import { idOf, mine, path, read, session } from "./api.js";
import { empty, fill, h, icon, refresh, screenSignal } from "./dom.js";
import { listen } from "./live.js";
import { accountRow } from "./people.js";
import { home, saved, search, thread } from "./screens/feeds.js";
import { notifications } from "./screens/notifications.js";
import { byHandle, profile } from "./screens/profile.js";
import { settings } from "./screens/settings.js";
import { welcome } from "./screens/welcome.js";

// Each is given the account and the rest of the fragment, and gives a title and the content.
const SCREENS = new Map(Object.entries({
  home, search, notifications, saved, settings, posts: thread, users: profile, handles: byHandle,
}));
const RECOUNT_MILLISECONDS = 300;

const app = document.getElementById("app");
const badge = h("b.badge");
let recount;

function navigation(me) {
  const links = [
    ["Home", "home", "#/home"],
    ["Search", "search", "#/search"],
    ["Notifications", "bell", "#/notifications", badge],
    ["Saved", "bookmark", "#/saved"],
    ["Profile", "person", path`#/users/${session.id}`],
    ["Settings", "settings", "#/settings"],
  ];
  const isHere = (href) => (location.hash || "#/home").startsWith(href);
  // The badge may tell of new ones while their screen is open.
  const onclick = ({ currentTarget: { hash } }) => {
    if (hash === "#/notifications" && hash === location.hash) refresh();
  };
  return h("nav",
    h("a.brand", { href: "#/home" }, h("img", { src: "logo.svg", alt: "" }), "Weft"),
    links.map(([label, symbol, href, extra]) =>
      h("a.link", { href, onclick, ariaLabel: label, ariaCurrent: isHere(href) ? "page" : null },
        icon(symbol), h("span", label), extra)),
    me && accountRow(me));
}

async function countUnread() {
  const page = await read(mine`notifications`, { limit: 1 }).catch(() => null);
  if (page) badge.textContent = page.unread_count || "";
}

/** The stream says when to count, as only the page knows of all that is unread. */
function keepCounting() {
  const soon = () => {
    recount ??= setTimeout(() => {
      recount = null;
      countUnread();
    }, RECOUNT_MILLISECONDS);
  };
  listen(mine`notifications/stream`, null, { open: soon, item: soon, remove: soon, gap: soon });
}

async function show() {
  const signal = screenSignal();
  let me, title, content;
  try {
    const [name, ...rest] = location.hash.slice(2).split("/").map(idOf);
    me = await read(path`users/${session.id}`);
    if (signal.aborted) return;
    [title, ...content] = await (SCREENS.get(name) ?? home)(me, ...rest);
  } catch (error) {
    const isHidden = error.status === 404;
    title = isHidden ? "Not found" : "Something went wrong";
    content = empty(isHidden ? "It is not there, or you may not see it." : error.message);
  }
  if (signal.aborted) return;
  document.title = `${title} · Weft`;
  fill(app, navigation(me), h("main", h("h1", { dir: "auto" }, title), content));
  scrollTo(0, 0);
  countUnread();
}

if (session) {
  addEventListener("hashchange", show);
  keepCounting();
  show();
} else {
  fill(app, welcome());
}
