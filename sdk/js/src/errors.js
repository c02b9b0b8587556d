import { host } from "./host.js";

const MAX_CAUSES = 4;

export class Reject extends Error {
  /** @override */
  name = "Reject";
}

export class RetryLater extends Error {
  /** @override */
  name = "RetryLater";

  /**
   * @param {string} reason
   * @param {{ afterMs?: number | undefined }} [options]
   */
  constructor(reason, { afterMs } = {}) {
    super(reason);
    this.afterMs = afterMs === undefined ? undefined : whole(afterMs, "afterMs");
  }
}

export class StateError extends Error {
  /** @override */
  name = "StateError";
}

/**
 * What the operator reads. The message comes first, because the host cuts a long reason short.
 * @param {unknown} thrown
 * @returns {string}
 */
export function explain(thrown, causes = MAX_CAUSES) {
  if (thrown instanceof Reject || thrown instanceof RetryLater) return thrown.message;
  if (!(thrown instanceof Error)) return show(thrown);
  const lines = [`${typeOf(thrown)}: ${thrown.message}`, ...host.frames(thrown.stack ?? "")];
  if (thrown.cause !== undefined && causes > 0) lines.push(`caused by ${explain(thrown.cause, causes - 1)}`);
  return lines.join("\n");
}

/**
 * Any value as text, without ever throwing.
 * @param {unknown} value
 */
export function show(value) {
  try {
    return (typeof value === "object" && JSON.stringify(value, writable)) || String(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

/**
 * @param {string} what
 * @param {string} wanted
 * @param {unknown} value
 */
export function wrongType(what, wanted, value) {
  const found = value === null ? "null" : Array.isArray(value) ? "an array" : typeof value;
  return new TypeError(`${what} must be ${wanted}, not ${found}`);
}

/**
 * Rounds up a count or a duration, which the host takes as an unsigned integer.
 * @param {number} number
 * @param {string} what
 */
export function whole(number, what) {
  if (typeof number !== "number") throw wrongType(what, "a number", number);
  if (number >= 0 && number <= Number.MAX_SAFE_INTEGER) return Math.ceil(number);
  throw new RangeError(`${what} must be from 0 to 2^53 - 1, not ${number}`);
}

/**
 * Refuses a promise, since whatever it went on to emit would come too late.
 * @param {unknown} returned
 */
export function refusePromise(returned) {
  if (typeof (/** @type {{ then?: unknown } | null | undefined} */ (returned)?.then) !== "function") return;
  Promise.resolve(returned).catch(() => undefined);
  throw new TypeError("a handler returned a promise, but handlers must be synchronous: remove `async` and `await`");
}

/**
 * A subclass often leaves `name` as it inherits it.
 * @param {Error} error
 */
function typeOf(error) {
  return error.name === "Error" ? error.constructor.name || error.name : error.name;
}

/** @type {(key: string, value: unknown) => unknown} */
function writable(_key, value) {
  if (value instanceof Map || value instanceof Set || value instanceof Uint8Array) return [...value];
  return typeof value === "bigint" || value instanceof Error ? String(value) : value;
}
