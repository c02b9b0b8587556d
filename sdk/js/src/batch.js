import { explain, refusePromise, RetryLater, wrongType } from "./errors.js";
import { Output } from "./output.js";
import { BlobReader, NO_INDEX, viewInt32 } from "./packed.js";
import { KafkaRecord } from "./record.js";

/** @import * as api from "../types/index.js" */
/** @import * as wit from "../types/wit.js" */

/** @implements {api.Batch} */
export class Batch {
  /** @param {wit.Batch} batch */
  constructor({ topic, partition, offsets, timestamps, records }) {
    this.topic = topic;
    this.partition = partition;
    // Two halves for each, because a BigInt takes several times as long to read.
    this.offsets = viewInt32(offsets);
    this.timestamps = viewInt32(timestamps);
    this.records = new BlobReader(records);
    this.length = this.offsets.length / 2;
    /** @type {(string[] | undefined)[]} The runs of values that have been decoded. */
    this.texts = [];
    this.walked = false;
  }

  *[Symbol.iterator]() {
    for (let index = 0; index < this.length; index++) yield new KafkaRecord(this, index);
  }

  /**
   * @param {api.Output} out
   * @param {(record: api.KafkaRecord, out: api.Output) => unknown} handle
   */
  each(out, handle) {
    if (!(out instanceof Output)) throw wrongType("the first argument of `each`", "the call's output", out);
    if (typeof handle !== "function") throw wrongType("the second argument of `each`", "a function", handle);
    this.walk(out, { record: handle });
  }

  /**
   * Takes the handler as a method, because calling a bound function is slow.
   * @param {Output} out
   * @param {{ record(record: api.KafkaRecord, out: api.Output): unknown }} handlers
   */
  walk(out, handlers) {
    // A second walk could reject a record whose outputs from the first can no longer be taken back.
    if (this.walked) throw new Error("`each` runs once for a batch: use `for (const record of batch)` to look ahead");
    this.walked = true;

    try {
      for (let index = 0, length = this.length; index < length; index++) {
        let returned;
        out.source = index;
        try {
          returned = handlers.record(new KafkaRecord(this, index), out);
        } catch (thrown) {
          if (thrown instanceof RetryLater) throw thrown;
          out.reject(explain(thrown));
        }
        if (returned !== undefined) refusePromise(returned);
      }
    } finally {
      out.source = NO_INDEX;
    }
  }
}
