import { wrongType } from "./errors.js";
import { log } from "./log.js";
import { BlobWriter, NO_INDEX, packInt32 } from "./packed.js";
import { KafkaRecord } from "./record.js";
import { packWrites, State } from "./state.js";

/** @import * as api from "../types/index.js" */
/** @import * as wit from "../types/wit.js" */

/** @implements {api.Output} */
export class Output {
  /** @param {wit.Store | undefined} store None for a plugin that did not ask for state. */
  constructor(store) {
    this.records = new BlobWriter();
    /** @type {number[]} */
    this.sources = [];
    /** @type {number[]} */
    this.targets = [];
    /** @type {string[]} */
    this.targetNames = [];
    /** @type {wit.Effects["rejections"]} */
    this.rejections = [];
    /** The input that is being handled. */
    this.source = NO_INDEX;
    this.ended = false;
    this.overlay = store && new State(store, this);
  }

  get state() {
    if (this.overlay === undefined) throw new Error("to use `out.state`, give the plugin `state: true`");
    return this.overlay;
  }

  /** @type {api.Output["emit"]} */
  emit(key, value, options) {
    this.write(key, value, null, options);
  }

  /** @type {api.Output["emitJson"]} */
  emitJson(key, value, options) {
    const json = /** @type {string | undefined} */ (JSON.stringify(value));
    if (json === undefined) throw wrongType("the value", "something that JSON can hold", value);
    this.write(key, json, null, options);
  }

  /** @type {api.Output["forward"]} */
  forward(record, options) {
    if (!(record instanceof KafkaRecord)) throw wrongType("what is forwarded", "an input record", record);
    this.write(record.key, record.value, record.packedHeaders, options);
  }

  /**
   * Rejects the input that is being handled, and takes back what it did.
   * @param {string} reason
   */
  reject(reason) {
    while (this.sources.at(-1) === this.source) {
      this.sources.pop();
      this.targets.pop();
    }
    this.records.truncate(3 * this.sources.length);
    this.overlay?.takeBack(this.source);
    this.rejections.push({ source: this.source, reason });
  }

  /** Logs as well as throws, since nobody sees what a late callback throws. */
  refuseLateUse() {
    const error = new Error("an output was used after its call had ended: handlers must be synchronous");
    log.error(error);
    throw error;
  }

  /** @returns {wit.Effects} */
  effects() {
    return {
      records: this.records.finish(),
      sources: packInt32(this.sources),
      targets: packInt32(this.targets),
      targetNames: this.targetNames,
      rejections: this.rejections,
      state: packWrites(this.overlay?.writes ?? []),
    };
  }

  /**
   * @private
   * @param {api.Bytes | null} key
   * @param {api.Bytes | null} value
   * @param {Uint8Array | null} packedHeaders
   * @param {api.EmitOptions | undefined} options
   */
  write(key, value, packedHeaders, options) {
    if (this.ended) this.refuseLateUse();
    const target = options === undefined ? NO_INDEX : this.targetIndex(options);
    this.records.pushRecord(key, value, packedHeaders, options?.headers);
    const index = this.sources.length;
    this.targets[index] = target;
    this.sources[index] = this.source;
  }

  /**
   * @private
   * @param {api.EmitOptions} options
   */
  targetIndex(options) {
    if (typeof options !== "object") throw wrongType("options", "an object such as { target }", options);
    for (const name in options) {
      if (name !== "target" && name !== "headers") throw new TypeError(`options are target and headers, not ${name}`);
    }
    const { target } = options;
    if (target === undefined) return NO_INDEX;
    if (typeof target !== "string") throw wrongType("a target", "a string", target);
    const index = this.targetNames.indexOf(target);
    return index >= 0 ? index : this.targetNames.push(target) - 1;
  }
}
