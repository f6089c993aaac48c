// Every element is made here. A string only ever becomes a text node, so users' text stays text.

/** h("a.name", { href, onclick }, ...children). A child that is null or false is left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, use] = [make("svg"), make("use")];
  use.setAttribute("href", `icons.svg#${name}`);
  svg.ariaHidden = "true";
  svg.append(use);
  return svg;
}

let toastTimer;

export function toast(message) {
  const element = document.getElementById("toast");
  element.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 5000);
}

/** An event handler that runs once at a time, and shows its failure. */
export function handler(work) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      await work(event);
    } catch (error) {
      toast(error.message);
    } finally {
      isBusy = false;
    }
  };
}

export const button = (kind, label, work) =>
  h(`button.${kind}`, { type: "button", onclick: handler(work) }, label);

export const field = (label, input) => h("label.field", h("span", label), input);

export const empty = (text) => h("p.empty", text);

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function timeAgo(at) {
  const date = new Date(at);
  const minutes = Math.floor((Date.now() - date) / 60_000);
  let text = date.toLocaleDateString(undefined, { day: "numeric", month: "short" });
  if (minutes < 24 * 60) text = `${Math.floor(minutes / 60)}h`;
  if (minutes < 60) text = minutes < 1 ? "now" : `${minutes}m`;
  return h("time", { dateTime: at, title: date.toLocaleString() }, text);
}

let screen = new AbortController();
addEventListener("hashchange", () => {
  screen.abort();
  screen = new AbortController();
});

/** It is aborted when the screen that is being drawn is left. */
export const screenSignal = () => screen.signal;

/** Draws the current screen again. */
export const refresh = () => dispatchEvent(new HashChangeEvent("hashchange"));

/** From labels to fragments. */
export const tabs = (links) =>
  h("div.tabs", Object.entries(links).map(([label, href]) =>
    h("a", { href, ariaCurrent: href === location.hash ? "page" : null }, label)));
