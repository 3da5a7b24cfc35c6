// Numbers and times as people read them.

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

const TIME_UNITS = [[864e5, "d"], [36e5, "h"], [12e4, "min", 6e4], [1e3, "s"], [1, "ms"], [1e-3, "µs"], [1e-6, "ns"]];
const SIZE_UNITS = [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]];

// A unit is [the least value to use it for, its name, its size if that differs].
function inUnits(value, units, zero) {
  const [least, name, unit = least] = units.find(([least]) => Math.abs(value) >= least) ?? [];
  return name ? `${threeDigits.format(value / unit)} ${name}` : zero;
}

export const duration = (ms) => inUnits(ms, TIME_UNITS, "0 ms");
export const size = (bytes) => inUnits(bytes, SIZE_UNITS, "0 B");
export const number = (value) => value.toLocaleString("en");
export const percent = (value) => `${value.toFixed(1)}%`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const signed = (value, format) => (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
export const date = (time) => calendar.format(new Date(time));
export const facts = (...items) => items.filter(Boolean).join(" · ");

export function ago(ms) {
  const minutes = Math.floor(ms / 6e4);

  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}
