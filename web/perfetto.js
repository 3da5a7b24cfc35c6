// Hands a trace to Perfetto's viewer, which runs in the browser: the bytes are uploaded nowhere.

import { call, tracePath } from "./api.js";

const VIEWER = "https://ui.perfetto.dev";
const PING_EVERY_MS = 100;
const PATIENCE_MS = 60000;

// The viewer misses whatever is sent before it has loaded. Once it has, it answers a PING with a PONG.
async function whenReady(viewer) {
  const deadline = Date.now() + PATIENCE_MS;
  let ready = false;
  const listen = ({ source, origin, data }) => (ready ||= source === viewer && origin === VIEWER && data === "PONG");

  addEventListener("message", listen);
  while (!ready && !viewer.closed && Date.now() < deadline) {
    viewer.postMessage("PING", VIEWER);
    await new Promise((resolve) => setTimeout(resolve, PING_EVERY_MS));
  }
  removeEventListener("message", listen);
  if (!ready) throw new Error("Perfetto did not answer. Download the .json.gz file, and open it there.");
}

export async function openInPerfetto(id, title) {
  // Before anything is awaited, or the browser takes it for a pop-up that nobody asked for.
  const viewer = window.open(VIEWER);

  if (!viewer) throw new Error("The browser blocked Perfetto's tab. Allow pop-ups for this page.");
  const buffer = await call(tracePath(id, "perfetto")).then((response) => response.arrayBuffer()).catch((error) => {
    viewer.close();
    throw error;
  });
  await whenReady(viewer);
  viewer.postMessage({ perfetto: { buffer, title, fileName: `${title}.json.gz` } }, VIEWER, [buffer]);
}
