// Calls to the service. The browser adds the token that it asked for.

import { forBrowser } from "./words.js";

// Without any user:password@ from the address bar, which fetch() refuses.
const BASE = new URL(".", location.origin + location.pathname);
const POLL_TIMEOUT_MS = 10000;

let clockOffsetMs = 0;
let granted = "open";

// What the token allows, by the latest reply: "full", "trigger", or "open" if the service has no token.
export const access = () => granted;

// The service's time, which the browser's may differ from.
export const now = () => Date.now() + clockOffsetMs;

export const url = (path) => new URL(path, BASE).href;

export const pathOf = (...segments) => segments.map(encodeURIComponent).join("/");

export const tracePath = (...segments) => pathOf("traces", ...segments);

// Keeps every digit of a 64-bit option, in browsers that can.
export function parseJson(text) {
  return JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );
}

function setClock(response) {
  // The header is cut to the second, so a small difference means nothing.
  const offsetMs = Date.parse(response.headers.get("Date")) + 500 - Date.now();
  clockOffsetMs = Math.abs(offsetMs) > 2000 ? offsetMs : 0;
}

// Throws an Error for people to read, with the HTTP status and the service's code if there were any.
export async function call(path, options) {
  const response = await fetch(url(path), { cache: "no-store", ...options }).catch(() => {
    throw new Error("The service does not answer.");
  });

  setClock(response);
  granted = response.headers.get("X-Pathprof-Access") ?? granted;
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const message = problem.detail ? forBrowser(problem.detail) : `The service, or a proxy in front of it, answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, code: problem.code });
}

export async function get(path) {
  const response = await call(path, { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });
  return parseJson(await response.text());
}

export async function post(path, body = null) {
  const headers = { "Content-Type": "application/json" };
  const response = await call(path, { method: "POST", headers, body: body && JSON.stringify(body) });
  return parseJson(await response.text());
}
