// The host's reads show the state as the call began, so the call's own writes are laid over them here.

import { whole, wrongType } from "./errors.js";
import { pack, packInt64, toBytes, unpack, unpackPairs } from "./packed.js";

/** @import * as api from "../types/index.js" */
/** @import * as wit from "../types/wit.js" */
/** @import { Output } from "./output.js" */

/**
 * @typedef {object} Write
 * @property {string} id
 * @property {Uint8Array} key
 * @property {Uint8Array | null} value Null deletes.
 * @property {number} lifetime
 * @property {number} source
 * @property {Write | undefined} hidden The call's earlier write of this key.
 */

const FOREVER = -1;
const MAX_LIMIT = 0xffffffff;
const MAX_ARGUMENTS = 4096;

/** @implements {api.State} */
export class State {
  /** @type {Write[]} */
  writes = [];
  /** @type {Map<string, Write>} */
  #latest = new Map();
  /** @type {Map<string, Uint8Array | null>} */
  #fetched = new Map();
  #store;
  #out;

  /**
   * @param {wit.Store} store
   * @param {Output} out
   */
  constructor(store, out) {
    this.#store = store;
    this.#out = out;
  }

  /** @type {api.State["get"]} */
  get(key) {
    const known = this.#known(idOf(this.#key(key)));
    return known === undefined ? this.getMany([key])[0] : copy(known);
  }

  /** @type {api.State["getMany"]} */
  getMany(keys) {
    if (typeof keys === "string") throw wrongType("keys", "a list", keys);
    /** @type {Map<string, Uint8Array>} */
    const missing = new Map();
    const ids = Array.from(keys, (key) => {
      const bytes = this.#key(key);
      const id = idOf(bytes);
      if (this.#known(id) === undefined) missing.set(id, bytes);
      return id;
    });
    if (missing.size > 0) {
      const values = unpack(this.#store.get(pack([...missing.values()])));
      [...missing.keys()].forEach((id, index) => this.#fetched.set(id, values[index]));
    }
    return ids.map((id) => copy(this.#known(id) ?? null));
  }

  /** @type {api.State["put"]} */
  put(key, value, options = {}) {
    if (typeof options !== "object") throw wrongType("options", "an object such as { ttlMs }", options);
    const lifetime = options.ttlMs === undefined ? FOREVER : whole(options.ttlMs, "ttlMs");
    this.#write(key, copy(toBytes(value, "a state value")), lifetime);
  }

  /** @type {api.State["delete"]} */
  delete(key) {
    this.#write(key, null, FOREVER);
  }

  /** @type {api.State["scan"]} */
  scan(prefix, { after, limit }) {
    const start = this.#key(prefix);
    const bound = after === undefined || after === null ? undefined : this.#key(after);
    const wanted = whole(limit, "limit");
    const inRange = range(start, bound);
    const own = [...this.#latest.values()].filter((write) => inRange(write.id));

    // Each delete may hide one of the host's entries.
    const needed = Math.min(wanted + own.filter((write) => write.value === null).length, MAX_LIMIT);
    const entries = new Map(unpackPairs(this.#store.scan(start, bound, needed)).map((pair) => [idOf(pair[0]), pair]));
    for (const { id, key, value } of own) entries.set(id, [new Uint8Array(key), copy(value)]);
    return firstEntries(entries, wanted);
  }

  /** @param {number} source */
  takeBack(source) {
    const kept = this.writes.findLastIndex((write) => write.source !== source) + 1;
    for (const { id, hidden } of this.writes.splice(kept).reverse()) {
      if (hidden) this.#latest.set(id, hidden);
      else this.#latest.delete(id);
    }
  }

  /**
   * Every operation begins here.
   * @param {api.Bytes} key
   */
  #key(key) {
    if (this.#out.ended) this.#out.refuseLateUse();
    return toBytes(key, "a state key");
  }

  /**
   * Undefined if only the host knows.
   * @param {string} id
   */
  #known(id) {
    const write = this.#latest.get(id);
    return write ? write.value : this.#fetched.get(id);
  }

  /**
   * @param {api.Bytes} field
   * @param {Uint8Array | null} value
   * @param {number} lifetime
   */
  #write(field, value, lifetime) {
    const key = new Uint8Array(this.#key(field));
    const id = idOf(key);
    const write = { id, key, value, lifetime, source: this.#out.source, hidden: this.#latest.get(id) };
    this.writes.push(write);
    this.#latest.set(id, write);
  }
}

/** @type {(writes: Write[]) => wit.StateWrites} */
export function packWrites(writes) {
  return {
    entries: pack(writes.flatMap(({ key, value }) => [key, value])),
    lifetimes: packInt64(writes.map(({ lifetime }) => lifetime)),
  };
}

/**
 * A character for each byte, so that ids compare and sort as the keys do.
 * @param {Uint8Array} key
 */
export function idOf(key) {
  let id = "";
  for (let at = 0; at < key.length; at += MAX_ARGUMENTS) {
    id += /** @type {string} */ (Reflect.apply(String.fromCharCode, null, key.subarray(at, at + MAX_ARGUMENTS)));
  }
  return id;
}

/** @type {(prefix: Uint8Array, after: Uint8Array | undefined) => (id: string) => boolean} */
export function range(prefix, after) {
  const [prefixId, afterId] = [idOf(prefix), after && idOf(after)];
  return (id) => id.startsWith(prefixId) && (afterId === undefined || id > afterId);
}

/**
 * The first entries in key order, leaving out the deleted.
 * @type {(entries: Iterable<[string, [Uint8Array, Uint8Array | null]]>, limit: number) => api.StateEntry[]}
 */
export function firstEntries(entries, limit) {
  const sorted = [...entries].sort((a, b) => (a[0] < b[0] ? -1 : 1)).map(([, entry]) => entry);
  return sorted.filter(/** @returns {entry is api.StateEntry} */ (entry) => entry[1] !== null).slice(0, limit);
}

/**
 * Values go in and out as copies, so that changing one in place cannot undo a rollback.
 * @param {Uint8Array | null} bytes
 */
function copy(bytes) {
  return bytes && new Uint8Array(bytes);
}
