// A configured plugin, as both the guest and the testing module run it.

import { Batch } from "./batch.js";
import { refusePromise, whole } from "./errors.js";
import { flushMetrics } from "./metrics.js";
import { Output } from "./output.js";

/** @import * as api from "../types/index.js" */
/** @import * as wit from "../types/wit.js" */

/**
 * Handlers as they may really be, whatever their declared types.
 * @typedef {object} Unchecked
 * @property {(config: unknown) => unknown} [setup]
 * @property {(record: api.KafkaRecord, out: api.Output) => unknown} [record]
 * @property {(batch: api.Batch, out: api.Output) => unknown} [batch]
 * @property {(topic: string, partition: number, nowMs: number, out: api.Output) => unknown} [tick]
 * @property {unknown} [state]
 * @property {number} [tickIntervalMs]
 */

const FUNCTIONS = /** @type {const} */ (["setup", "record", "batch", "tick"]);

export class Instance {
  #handlers;

  /**
   * @param {unknown} plugin
   * @param {unknown} config
   */
  constructor(plugin, config) {
    let handlers = checkPlugin(plugin);
    if (handlers.setup) {
      const made = handlers.setup(config);
      refusePromise(made);
      handlers = checkHandlers(asHandlers(made), "what `setup` returns");
    }
    this.#handlers = handlers;
    const { state, tickIntervalMs } = handlers;
    /** @type {wit.Needs} */
    this.needs = { state: Boolean(state), tickIntervalMs: tickIntervalMs && whole(tickIntervalMs, "tickIntervalMs") };
  }

  /**
   * @param {wit.Batch} packed
   * @param {wit.Store} store
   */
  handle(packed, store) {
    const [handlers, batch] = [this.#handlers, new Batch(packed)];
    return this.#call(store, (out) => {
      if (handlers.record) batch.walk(out, /** @type {Required<Unchecked>} */ (handlers));
      return handlers.batch?.(batch, out);
    });
  }

  /**
   * @param {string} topic
   * @param {number} partition
   * @param {number} nowMs
   * @param {wit.Store} store
   */
  tick(topic, partition, nowMs, store) {
    return this.#call(store, (out) => this.#handlers.tick?.(topic, partition, nowMs, out));
  }

  /**
   * @param {wit.Store} store
   * @param {(out: Output) => unknown} body
   */
  #call(store, body) {
    const out = new Output(this.needs.state ? store : undefined);
    try {
      refusePromise(body(out));
      return out.effects();
    } finally {
      out.ended = true;
      flushMetrics();
    }
  }
}

/**
 * Checks all that can be checked without a configuration.
 * @param {unknown} plugin
 */
export function checkPlugin(plugin) {
  const handlers = asHandlers(plugin);
  if (!handlers.setup) return checkHandlers(handlers, "the default export");
  const beside = ["record", "batch", "tick", "tickIntervalMs", "state"].find((name) => name in handlers);
  if (beside) throw new TypeError(`\`${beside}\` belongs in what \`setup\` returns, not beside it`);
  return handlers;
}

/** @param {unknown} value */
function asHandlers(value) {
  const handlers = /** @type {Unchecked} */ (typeof value === "function" ? { record: value } : Object(value));
  for (const name of FUNCTIONS) {
    const handler = handlers[name];
    // Async functions and generators have tags of their own.
    if (handler !== undefined && Object.prototype.toString.call(handler) !== "[object Function]") {
      throw new TypeError(`the \`${name}\` handler must be a synchronous function: not async, and not a generator`);
    }
  }
  return handlers;
}

/**
 * @param {Unchecked} handlers
 * @param {string} what
 */
function checkHandlers(handlers, what) {
  if (!handlers.record === !handlers.batch) {
    throw new TypeError(`${what} must be a handler: a function, or an object with either \`record\` or \`batch\``);
  }
  if (!handlers.tick !== !handlers.tickIntervalMs || handlers.tickIntervalMs === 0) {
    throw new TypeError("`tick` and a `tickIntervalMs` above 0 go together");
  }
  return handlers;
}
