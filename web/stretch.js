// How the reader narrows a run: by dragging over the timeline or with the arrow keys, and by choosing a call of
// the flame graph. A stretch is {from, to, frame}: two Unix times in ms and a call, each "" for all.

// change() gets the parts that have changed.
export function watchStretch(change) {
  let anchor = null; // the slice at which the drag began

  const slicesOf = (lanes) => JSON.parse(lanes.dataset.slices);

  function choose(lanes, one, other) {
    const { began, ms, count } = slicesOf(lanes);
    const [first, last] = [one, other].map((slice) => Math.min(Math.max(slice, 0), count - 1)).sort((a, b) => a - b);

    change({ from: began + first * ms, to: began + (last + 1) * ms });
  }

  function sliceAt(lanes, { clientX }) {
    const { left, width } = lanes.getBoundingClientRect(), { wall, ms } = slicesOf(lanes);
    return Math.floor((clientX - left) / width * wall / ms);
  }

  function follow(event) {
    const lanes = event.target.closest("[data-slices]");

    if (lanes && anchor !== null) choose(lanes, anchor, sliceAt(lanes, event));
  }

  document.addEventListener("pointerdown", (event) => {
    const lanes = event.button === 0 && event.target.closest("[data-slices]");

    anchor = lanes ? sliceAt(lanes, event) : null;
    if (lanes) lanes.setPointerCapture(event.pointerId);
  });
  // A finger that scrolls the page moves a little first.
  document.addEventListener("pointermove", (event) => event.pointerType !== "touch" && follow(event));
  document.addEventListener("pointerup", (event) => {
    follow(event);
    anchor = null;
  });
  document.addEventListener("pointercancel", () => (anchor = null));

  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-frame]")) change({ frame: target.closest("[data-frame]").dataset.frame });
    if (target.closest("[data-whole]")) change({ from: "", to: "" });
  });

  document.addEventListener("keydown", (event) => {
    const { target, key, shiftKey } = event, step = { ArrowLeft: -1, ArrowRight: 1 }[key];

    if (key === "Enter" && target.matches("svg[data-frame]")) change({ frame: target.dataset.frame });
    if (!step || event.altKey || event.metaKey || !target.matches("[data-slices]")) return;
    const { first, last, count } = slicesOf(target), stride = step * Math.ceil(count / 40);

    event.preventDefault();
    if (last - first + 1 === count) choose(target, 0, Math.abs(stride) - 1);
    else choose(target, shiftKey ? first : first + stride, last + stride);
  });
}
