// Numbers as people read them, in the same way as base/units.c.

const UNKNOWN = "–";
const isKnown = (value) => value !== null && value !== undefined;
const countLabel = (count) => count.toLocaleString("en");
const countOf = (count, noun) => `${countLabel(count)} ${noun}${count === 1 ? "" : "s"}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const highest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);

// Each unit's size in ns, how many of it are too many, and its name.
const TIME_UNITS = [
  [1, 999.5, "ns"], [1e3, 999.5, "µs"], [1e6, 999.5, "ms"], [1e9, 120, "s"],
  [60e9, 120, "min"], [3600e9, 48, "h"], [86400e9, Infinity, "days"],
];

const timeUnit = (ns) => TIME_UNITS.find(([size, limit]) => ns / size < limit);

function bytesUnit(bytes) {
  let size = 1;
  while (bytes / size >= 1024) size *= 1024;
  return [size, 1024, bytesLabel(size).split(" ")[1]];
}

function durationLabel(ns) {
  if (!isKnown(ns)) return UNKNOWN;
  const [size, , name] = timeUnit(ns);
  const value = ns / size;
  return `${value.toFixed(size === 1 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${name}`;
}

function shareLabel(part, whole) {
  if (!(whole > 0)) return UNKNOWN;
  const percent = (100 * part) / whole;
  return percent > 0 && percent < 1 ? "<1%" : `${percent.toFixed(0)}%`;
}

function changeLabel(change, label) {
  return change ? (change > 0 ? "+" : "−") + label(Math.abs(change)) : "0";
}

function rangeLabel(noun, first, last) {
  return first === last ? `${noun} ${first}` : `${noun}s ${first}–${last}`;
}
