import { read } from "./api.js";
import { button, empty, h } from "./dom.js";

/** Any of Feedloom's listings, a page at a time. Only a null cursor means the end. */
export async function listing(route, parameters, draw, whenEmpty, onFirstPage) {
  const list = h("div.listing");
  let cursor;
  const more = button("more", "Show more", addPage);

  async function addPage() {
    const page = await read(route, { ...parameters, limit: 20, cursor });
    cursor = page.next_cursor;
    more.remove();
    list.append(...page.items.map((item) => draw(item)), ...(cursor ? [more] : []));
    if (!list.hasChildNodes()) list.append(empty(whenEmpty));
    return page;
  }

  const firstPage = await addPage();
  onFirstPage?.(firstPage);
  return list;
}
