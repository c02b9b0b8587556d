import { wrongType } from "./errors.js";
import { host } from "./host.js";

/** @import * as api from "../types/index.js" */
/** @import { Sample } from "../types/wit.js" */

/** @type {Map<string, Sample>} Counters and gauges, by their kind, name and labels. */
const totals = new Map();
/** @type {Sample[]} */
let samples = [];

/** @type {typeof api.metrics} */
export const metrics = {
  count(name, amount = 1, labels) {
    total(sample("counter", name, amount, labels)).value += amount;
  },
  gauge(name, value, labels) {
    total(sample("gauge", name, value, labels)).value = value;
  },
  observe(name, value, labels) {
    samples.push(sample("histogram", name, value, labels));
  },
};

export function flushMetrics() {
  if (samples.length === 0) return;
  host.report?.(samples);
  samples = [];
  totals.clear();
}

/**
 * Types are checked here, where the mistake is made, because a wrong one would trap in `report`.
 * @type {(kind: Sample["kind"], name: string, value: number, labels: api.Labels | undefined) => Sample}
 */
function sample(kind, name, value, labels = {}) {
  if (typeof name !== "string") throw wrongType("a metric's name", "a string", name);
  if (typeof value !== "number") throw wrongType("a metric's value", "a number", value);
  const pairs = Object.entries(labels);
  for (const [label, text] of pairs) {
    if (typeof text !== "string") throw wrongType(`the label ${label}`, "a string", text);
  }
  return { name, kind, labels: pairs.sort((a, b) => (a[0] < b[0] ? -1 : 1)), value };
}

/**
 * The running total of a sample's series, which starts at 0.
 * @param {Sample} series
 */
function total(series) {
  const id = JSON.stringify([series.kind, series.name, series.labels]);
  let found = totals.get(id);
  if (found === undefined) {
    found = { ...series, value: 0 };
    totals.set(id, found);
    samples.push(found);
  }
  return found;
}
