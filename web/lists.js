// Lists that come in pages. The address holds, under a list's name, the cursors that lead to the page shown.

import { ask } from "./answers.js";
import { h } from "./dom.js";
import { link, place } from "./place.js";

export const PAGE_SIZE = 10;

const lastShown = new Map();

// {rows, error, pager}. The rows of the page before stay until the next has come, so that the list does not
// collapse in between. The route's reply has the rows under the route's name.
export function askList(name, route, filters = {}, options = {}) {
  const cursors = place()[name].split(",").filter(Boolean), slot = `${name} ${filters.target}`;
  const query = Object.entries({ limit: PAGE_SIZE, ...filters, cursor: cursors.at(-1) }).filter(([, value]) => value);
  const { value, error } = ask(`${route}?${new URLSearchParams(query)}`, options);
  const page = value ?? (error ? null : lastShown.get(slot));
  const turn = (key, label, path) => h(`a.button.${key}`, { href: link({ [name]: path.join(",") }) }, label);

  lastShown.set(slot, page);
  return {
    rows: page?.[route], error,
    pager: (cursors.length > 0 || page?.next_cursor) && h("div.pager",
      cursors.length > 0 && turn("newer", "Newer", cursors.slice(0, -1)),
      page?.next_cursor && turn("older", "Older", value ? [...cursors, page.next_cursor] : cursors)),
  };
}

// row() may leave an item out.
export function listView({ rows, error, pager }, kind, row, none) {
  const drawn = rows?.map(row).filter(Boolean);

  return [error && h("p.trouble", error.message), drawn && (drawn.length > 0 ? h(`ul.${kind}`, drawn) : h("p.quiet", none)), pager];
}
