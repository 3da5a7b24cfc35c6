// Views build fresh elements, and show() folds them into the page. What has not changed is left
// alone, so a poll never takes the focus, the selection or the scroll position. Text only ever becomes
// text nodes. Elements carry no listeners: they name an action in data-action, which app.js runs.

const SVG_TAGS = new Set(["svg", "rect", "line", "path", "text", "title", "svg:a"]);

const present = (value) => value !== null && value !== undefined && value !== false;

// h("p.note.bad", {id: "x"}, "text", [more], cond && child). The attributes may be left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.replace("svg:", ""))
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};

  if (classes.length > 0) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => present(child) && child !== ""));
  return element;
}

const FOCUSABLE = "a[href], button:enabled, [tabindex]";

// If what had the focus is gone, it goes to the nearest thing that is left. The elements are from that outwards.
function keepFocus([focused, ...around]) {
  if (!focused || (focused === document.activeElement && !focused.disabled)) return;
  const heirs = [focused, ...around].filter((node) => node.isConnected)
    .map((node) => (node.matches(FOCUSABLE) ? node : node.querySelector(FOCUSABLE)));

  heirs.find(Boolean)?.focus({ preventScroll: true });
}

export function show(container, ...children) {
  const around = [];

  for (let node = document.activeElement; container.contains(node); node = node.parentNode) around.push(node);
  patchChildren(container, h("div", children));
  keepFocus(around);
  // A field that has been used ignores its markup, so data-value sets it, unless someone is typing there.
  for (const field of container.querySelectorAll("[data-value]")) {
    const typing = field.matches("input:focus") && field.shownValue === field.dataset.value;

    if (!typing && field.value !== field.dataset.value) field.value = field.dataset.value;
    field.shownValue = field.dataset.value;
  }
}

// Siblings are told apart by data-key, else by tag and class and then by order.
function keyed(parent) {
  const seen = new Map();
  const entries = [...parent.childNodes].map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? node.getAttribute?.("class")}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${kind} ${seen.get(kind)}`, node];
  });
  return new Map(entries);
}

function patchChildren(parent, fresh) {
  const old = keyed(parent);
  const wanted = keyed(fresh);

  for (const [key, node] of old) {
    if (!wanted.has(key)) node.remove();
  }
  let next = parent.firstChild;
  for (const [key, node] of wanted) {
    const kept = old.get(key);
    if (kept) patch(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? node, next);
  }
}

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    // The reader opens a <details>, and app.js marks a button as busy.
    if (!fresh.hasAttribute(name) && name !== "open" && name !== "aria-busy") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value && name !== "open") node.setAttribute(name, value);
  }
  patchChildren(node, fresh);
}
