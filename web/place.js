// The address holds what is shown, so that it can be shared: #ID?base=ID&target=NAME&label=KEY=VALUE,
// of which every part may be missing. With job=NAME instead of an ID, it is that job.

export const FILTERS = ["target", "state", "source", "label"];

// An empty base turns off the comparison that a triggered trace opens with.
export function place() {
  const [, id, query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash);
  const given = new URLSearchParams(query);

  return { id, base: given.get("base"), job: given.get("job") ?? "", ...Object.fromEntries(FILTERS.map((name) => [name, given.get(name) ?? ""])) };
}

// The address of the present place with these changes.
export function link(changes) {
  const { id, base, ...filters } = { ...place(), ...changes };
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));

  if (base !== null) query.set("base", base);
  return `#${id}${String(query) && `?${query}`}`;
}

export const traceLink = (id) => link({ id, base: null, job: "" });

export const jobLink = (job) => link({ id: "", base: null, job });
