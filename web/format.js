// Numbers and times as people read them.

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

const TIME_OF_DAY = { hour: "numeric", minute: "2-digit", second: "2-digit" };
const clockOfToday = new Intl.DateTimeFormat(undefined, TIME_OF_DAY);
const clockOfYear = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...TIME_OF_DAY });

const MOST_HOSTS_NAMED = 8;
const LONG_UNITS = [[864e5, "d"], [36e5, "h"], [6e4, "min"], [1e3, "s"]];
const TIME_UNITS = [[1e3, "s"], [1, "ms"], [1e-3, "µs"], [1e-6, "ns"]];
const SIZE_UNITS = [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]];

function inUnits(value, units, zero) {
  const [unit, name] = units.find(([least]) => Math.abs(value) >= least) ?? [];
  return name ? `${threeDigits.format(value / unit)} ${name}` : zero;
}

// From two minutes on it is in two whole units, as "5 min 38 s".
export function duration(ms) {
  if (!(ms >= 12e4)) return inUnits(ms, TIME_UNITS, "0 ms");
  const at = LONG_UNITS.findIndex(([unit]) => ms >= unit), [[large, largeName], [small, smallName]] = LONG_UNITS.slice(at);
  const rounded = Math.round(ms / small) * small, rest = rounded % large / small;

  return `${Math.floor(rounded / large)} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}

export const size = (bytes) => inUnits(bytes, SIZE_UNITS, "0 B");
export const number = (value) => value.toLocaleString("en");
export const percent = (value) => `${value.toFixed(1)}%`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const signed = (value, format) => (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
export const date = (time) => calendar.format(new Date(time));
export const facts = (...items) => items.filter(Boolean).join(" · ");

export const hostNames = (hosts, all = hosts.length) =>
  hosts.slice(0, MOST_HOSTS_NAMED).join(", ") + (all > MOST_HOSTS_NAMED ? ` and ${number(all - MOST_HOSTS_NAMED)} more` : "");

// With as much of the date as is not today's.
export function clock(time) {
  const then = new Date(time), today = new Date();

  if (then.toDateString() === today.toDateString()) return clockOfToday.format(then);
  return (then.getFullYear() === today.getFullYear() ? clockOfYear : calendar).format(then);
}
