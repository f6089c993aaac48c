// The only way that the page makes elements. A string is always text, never markup.

const isPresent = (value) => value !== null && value !== undefined && value !== false;

function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

export const h = (tag, attributes = {}, ...children) =>
  dress(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Users' text, kept from turning the direction of what is around it. */
export const theirs = (text) => h("bdi", {}, text);

/** Replaces only the children that differ, and keeps the keyboard's place. */
export function fill(parent, ...children) {
  const wanted = [...dress(document.createElement("div"), {}, children).childNodes];
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    if (!present[index]) parent.append(node);
    else if (!present[index].isEqualNode(node)) present[index].replaceWith(node);
  });
  present.slice(wanted.length).forEach((node) => node.remove());
  if (focused && !focused.isConnected) {
    const name = (it) => it.dataset.key ?? it.getAttribute("href") ?? it.textContent;
    const twins = [...parent.querySelectorAll(focused.tagName)];
    twins.find((it) => name(it) === name(focused))?.focus({ preventScroll: true });
  }
}
