// The address holds all that is shown, so that it can be shared: #ID for a trace, #?run=ID, #?job=NAME,
// #?incident=ID, or none of those for the front page. The other parts say how that is seen.

export const SUBJECTS = ["id", "run", "job", "incident"];

// These belong to the list of traces, which stays beside whatever is opened. The rest belong to the subject.
const OF_HISTORY = ["search", "state", "source", "traces"];
const OF_SUBJECT = ["from", "to", "frame", "host", "runs", "incidents", "choose", "among", "bases"];

// A part that is missing is "". But the base is null then, since an empty one turns off the comparison that a
// triggered trace opens with.
export function place() {
  const [, id, query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash);
  const given = new URLSearchParams(query);
  const parts = Object.fromEntries([...SUBJECTS, ...OF_HISTORY, ...OF_SUBJECT].map((name) => [name, given.get(name) ?? ""]));

  // Links of release 1.1 filter by target and label.
  parts.search ||= [given.get("target"), given.get("label")].filter(Boolean).join(" ");
  return { ...parts, id, base: given.get("base") };
}

// The address of the present place with these changes.
export function link(changes) {
  const { id, base, ...parts } = { ...place(), ...changes };
  const query = new URLSearchParams(Object.entries(parts).filter(([, value]) => value));

  if (base !== null) query.set("base", base);
  return `#${id}${String(query) && `?${query}`}`;
}

// The address of a trace, a run, a job or an incident; with neither argument, of the front page.
export function linkTo(kind, id, view = {}) {
  const cleared = Object.fromEntries([...SUBJECTS, ...OF_SUBJECT].map((name) => [name, ""]));

  return link({ ...cleared, base: null, ...(kind && { [kind === "trace" ? "id" : kind]: id }), ...view });
}

// For small changes, which Back should not go through one by one.
export const amend = (changes) => history.replaceState(null, "", link(changes));

// What comes from the address may be anything, and "." would name another route.
export const isName = (text) => /^[a-z\d][\w.-]*$/i.test(text);
