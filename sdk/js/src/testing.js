// Runs a plugin natively, through the same packing as a built one.

import { host } from "./host.js";
import { Instance } from "./instance.js";
import { MemoryStore } from "./memory.js";
import { BlobReader, BlobWriter, decode, NO_INDEX, packInt64, unpackHeaders, viewInt32 } from "./packed.js";

/** @import * as api from "../types/testing.js" */
/** @import * as wit from "../types/wit.js" */

const SDK_FOLDER = new URL(".", import.meta.url).pathname;

/** @type {typeof api.run} */
export function run(plugin, inputs, config) {
  return new Harness(plugin, config).handle(inputs);
}

/** @implements {api.Harness} */
export class Harness {
  /** @type {api.Harness["logs"]} */
  logs = [];
  /** @type {api.Measured[]} */
  metrics = [];
  /** @type {Map<string, { store: MemoryStore, nextOffset: number }>} */
  #partitions = new Map();
  #instance;

  /**
   * @param {unknown} plugin
   * @param {object} config
   */
  constructor(plugin, config = {}) {
    this.#instance = this.#hosting(() => new Instance(plugin, JSON.parse(JSON.stringify(config))));
  }

  /** @type {api.Harness["handle"]} */
  handle(inputs, { topic = "test", partition = 0 } = {}) {
    if (inputs.length === 0) throw new RangeError("a batch is never empty");
    const place = this.#partition(topic, partition);
    const records = new BlobWriter();
    /** @type {[number[], number[]]} */
    const [offsets, timestamps] = [[], []];
    for (const input of inputs) {
      const record = typeof input === "string" || input instanceof Uint8Array ? { value: input } : input;
      const { key = null, value = null, headers, offset = place.nextOffset, timestamp = -1 } = record;
      records.pushRecord(key, value, null, headers);
      offsets.push(offset);
      timestamps.push(timestamp);
      place.nextOffset = offset + 1;
      place.store.advance(timestamp);
    }
    const columns = { offsets: packInt64(offsets), timestamps: packInt64(timestamps), records: records.finish() };
    return this.#call(place.store, () => this.#instance.handle({ topic, partition, ...columns }, place.store));
  }

  /** @type {api.Harness["tick"]} */
  tick(nowMs, { topic = "test", partition = 0 } = {}) {
    const { store } = this.#partition(topic, partition);
    store.advance(nowMs);
    return this.#call(store, () => this.#instance.tick(topic, partition, nowMs, store));
  }

  /**
   * @param {string} topic
   * @param {number} partition
   */
  #partition(topic, partition) {
    const name = `${topic}/${partition}`;
    const found = this.#partitions.get(name) ?? { store: new MemoryStore(), nextOffset: 0 };
    this.#partitions.set(name, found);
    return found;
  }

  /**
   * @param {MemoryStore} store
   * @param {() => wit.Effects} call
   * @returns {api.Outcome}
   */
  #call(store, call) {
    const effects = this.#hosting(call);
    store.apply(effects.state);
    const sent = unpackSent(effects);
    return { sent, values: sent.map(({ value }) => value), rejected: effects.rejections };
  }

  /**
   * @template T
   * @param {() => T} action
   */
  #hosting(action) {
    const before = { ...host };
    host.log = (level, message) => this.logs.push({ level, message });
    host.report = (samples) => {
      for (const sample of samples) this.metrics.push({ ...sample, labels: Object.fromEntries(sample.labels) });
    };
    host.frames = ownFrames;
    try {
      return action();
    } finally {
      Object.assign(host, before);
    }
  }
}

/** @type {(effects: wit.Effects) => api.Sent[]} */
function unpackSent({ records, sources, targets, targetNames }) {
  const [reader, targetIndexes] = [new BlobReader(records), viewInt32(targets)];
  return Array.from(viewInt32(sources), (source, index) => ({
    source: source === NO_INDEX ? null : source,
    target: targetIndexes[index] === NO_INDEX ? null : targetNames[targetIndexes[index]],
    key: readable(reader.get(3 * index)),
    value: readable(reader.get(3 * index + 1)),
    headers: unpackHeaders(reader.get(3 * index + 2)).map(([name, value]) => [name, readable(value)]),
  }));
}

/** @param {Uint8Array | null} bytes */
function readable(bytes) {
  return bytes && (decode(bytes) ?? bytes.slice());
}

/** @param {string} stack */
function ownFrames(stack) {
  const frames = stack.match(/(?<=^ {4})at .*/gm) ?? [];
  return frames.filter((frame) => !frame.includes(SDK_FOLDER) && !frame.includes("node:"));
}
