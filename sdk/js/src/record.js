import { Reject } from "./errors.js";
import { decode, unpackHeaders } from "./packed.js";
import { decodeRun, RUN_BITS, RUN_MASK } from "./texts.js";

/** @import * as api from "../types/index.js" */
/** @import { Batch } from "./batch.js" */

// Looked up once: a global and its property cost as much as a call.
const { parse } = JSON;

/**
 * Its fields are plain, because private ones triple the cost of making it. The published types hide them.
 * @implements {api.KafkaRecord}
 */
export class KafkaRecord {
  /**
   * @param {Batch} batch
   * @param {number} index
   */
  constructor(batch, index) {
    this.batch = batch;
    this.index = index;
  }

  get topic() {
    return this.batch.topic;
  }

  get partition() {
    return this.batch.partition;
  }

  get offset() {
    return joinHalves(this.batch.offsets, 2 * this.index);
  }

  get timestamp() {
    const millis = joinHalves(this.batch.timestamps, 2 * this.index);
    return millis < 0 ? null : millis;
  }

  get key() {
    return this.batch.records.get(3 * this.index);
  }

  get value() {
    return this.batch.records.get(3 * this.index + 1);
  }

  get packedHeaders() {
    return this.batch.records.get(3 * this.index + 2);
  }

  get headers() {
    return unpackHeaders(this.packedHeaders);
  }

  text() {
    const { batch, index } = this;
    const run = index >> RUN_BITS;
    return (batch.texts[run] ??= decodeRun(batch.records, run))[index & RUN_MASK] || decodeAlone(this.value);
  }

  /** @returns {unknown} */
  json() {
    const text = this.text();
    try {
      return parse(text);
    } catch (error) {
      throw new Reject(`the value is not JSON: ${/** @type {Error} */ (error).message.replace("JSON.parse: ", "")}`);
    }
  }
}

/** @type {(halves: Int32Array, at: number) => number} */
function joinHalves(halves, at) {
  const low = halves[at] >>> 0;
  // A small integer stays one, and is then faster to compute with.
  return halves[at + 1] === 0 ? low : halves[at + 1] * 2 ** 32 + low;
}

/** @param {Uint8Array | null} value */
function decodeAlone(value) {
  if (value === null) throw new Reject("the value is null");
  const text = decode(value);
  if (text === null) throw new Reject("the value is not UTF-8");
  return text;
}
