// format.js - numbers, names and heat as they are shown.
/* global html */
/* exported grouped, counted, brief, percent, byteSize, baseName, abbreviate, shareOf, sum,
   largest, heatClass, heatLegend, groupBy, matcher */

const GROUPING = new Intl.NumberFormat("en-US", {maximumFractionDigits: 0});
const BRIEF = new Intl.NumberFormat("en-US", {notation: "compact", maximumSignificantDigits: 3});
const HEAT_LEVELS = 7, HEAT_STEP = 2;

const grouped = number => GROUPING.format(number);
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const brief = number => number < 10000 ? grouped(number) : BRIEF.format(number);
const baseName = path => path.slice(path.lastIndexOf("/") + 1);
const shareOf = (part, whole) => whole ? part / whole : 0;
const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const largest = (items, valueOf) => items.reduce((most, item) => Math.max(most, valueOf(item)), 0);

// Only nothing reads as 0%, and only everything as 100%.
function percent(share, digits = 1) {
  const least = 10 ** -digits, value = 100 * share;
  if (value > 0 && value < least)
    return `<${least.toFixed(digits)}%`;
  return `${(value < 100 ? Math.min(value, 100 - least) : value).toFixed(digits)}%`;
}

function byteSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

// Folds template arguments, the innermost first, until the name fits or has none left.
function abbreviate(name, length) {
  let previous = null;
  while (name.length > length && name !== previous) {
    previous = name;
    name = name.replace(/<[^<>]*>/g, "‹…›");
  }
  return name;
}

// Each level is `step` times as hot as the one below. Level 0 is for nothing at all.
function heatClass(value, most, step = HEAT_STEP) {
  if (!value)
    return "heat0";
  const steps = Math.floor(Math.log(most / value) / Math.log(step));
  return `heat${Math.min(HEAT_LEVELS, Math.max(1, HEAT_LEVELS - steps))}`;
}

function heatLegend(step = HEAT_STEP) {
  return html("span.legend", {title: `Each shade is ${step} times as hot as the last`}, "cold",
    Array.from({length: HEAT_LEVELS}, (_, level) => html(`i.heat${level + 1}`)), "hot");
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key))
      groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// A test for whether a text has every word of the query, in any case.
function matcher(query) {
  const words = (query || "").split(/\s+/).filter(word => word)
    .map(word => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i"));
  return text => words.every(word => word.test(text));
}
