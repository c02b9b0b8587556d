// Joins the project's plugin to the WIT world. The top level runs during the build, and is kept as a snapshot.

import { load, origins } from "pillion:bundle";
import { json } from "pillion:plugin/config@1.0.0";
import { log } from "pillion:plugin/log@1.0.0";
import { report } from "pillion:plugin/metrics@1.0.0";
import { get, scan } from "pillion:plugin/state@1.0.0";

import { explain, RetryLater, StateError } from "../errors.js";
import { host } from "../host.js";
import * as sdk from "../index.js";
import { checkPlugin, Instance } from "../instance.js";
import { flushMetrics } from "../metrics.js";
import { ownFrames } from "./stack.js";
import { onTrial } from "./trial.js";

/** @import * as wit from "../../types/wit.js" */
/** @import { Origins } from "./stack.js" */

/** The host shows less than this, and the bindings take their time over each character. */
const MAX_TEXT = 2048;

/** @type {Origins | undefined} */
let parsedOrigins;
/** @type {Instance} */
let instance;
let started = false;

/** @type {wit.Store} */
const store = { get: throwingStateError(get), scan: throwingStateError(scan) };

host.log = () => undefined;
host.frames = (stack) => ownFrames(stack, (parsedOrigins ??= /** @type {Origins} */ (JSON.parse(origins))));
Object.assign(console, sdk.log, { log: sdk.log.info, trace: sdk.log.debug });
// The engine's own would trap, since the component imports no HTTP.
globalThis.fetch = () => {
  throw new TypeError("a plugin has no network, so it cannot use fetch");
};
// The engine reports no unhandled rejection, so an error in an async helper would lose its record without a word.
globalThis.Promise = new Proxy(Promise, {
  construct(...parts) {
    if (started) throw new TypeError("handlers must be synchronous, so they cannot use a promise or an async function");
    return /** @type {object} */ (Reflect.construct(...parts));
  },
});

try {
  onTrial(() => checkPlugin(loadPlugin()));
  flushMetrics();
} catch (thrown) {
  // build/component.js picks this out of the tools' output.
  throw new Error(`<pillion>${explain(thrown)}</pillion>`, { cause: thrown });
}

export const handler = {
  /** @returns {wit.Result<wit.Needs, string>} */
  init() {
    host.log = (level, message) => {
      log(level, clip(message));
    };
    host.report = report;
    try {
      instance = new Instance(loadPlugin(), JSON.parse(json()));
      started = true;
      return { tag: "ok", val: instance.needs };
    } catch (thrown) {
      return { tag: "err", val: clip(explain(thrown)) };
    }
  },

  /** @param {wit.Batch} batch */
  handle: (batch) => attempt(() => instance.handle(batch, store)),

  /** @type {(topic: string, partition: number, nowMs: bigint) => wit.Result<wit.Effects, wit.Failure>} */
  tick: (topic, partition, nowMs) =>
    attempt(() => instance.tick(topic, partition, Number(BigInt.asIntN(64, nowMs)), store)),
};

function loadPlugin() {
  /** @type {Parameters<typeof load>[0]} */
  const module = { exports: {} };
  load(module, (name) => {
    if (name === "pillion-sdk") return sdk;
    throw new Error(`"${name}" is not in the bundle, and a plugin cannot load it`);
  });
  return module.exports.default;
}

/** @type {(call: () => wit.Effects) => wit.Result<wit.Effects, wit.Failure>} */
function attempt(call) {
  try {
    const effects = call();
    for (const rejection of effects.rejections) rejection.reason = clip(rejection.reason);
    return { tag: "ok", val: effects };
  } catch (thrown) {
    const reason = clip(explain(thrown));
    if (!(thrown instanceof RetryLater)) return { tag: "err", val: { tag: "failed", val: reason } };
    return { tag: "err", val: { tag: "retry-later", val: { reason, afterMs: thrown.afterMs } } };
  }
}

/** @param {string} text */
function clip(text) {
  return text.length > MAX_TEXT ? text.slice(0, MAX_TEXT) : text;
}

/**
 * The bindings throw a `state-error` as the payload of an error of their own.
 * @template {unknown[]} Arguments
 * @param {(...parts: Arguments) => wit.Blobs} read
 * @returns {(...parts: Arguments) => wit.Blobs}
 */
function throwingStateError(read) {
  return (...parts) => {
    try {
      return read(...parts);
    } catch (thrown) {
      const { payload } = /** @type {{ payload?: { val: string } }} */ (thrown);
      throw payload ? new StateError(payload.val) : thrown;
    }
  };
}
