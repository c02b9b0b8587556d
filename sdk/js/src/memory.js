// One partition's state in memory, which stands in for the host's in native tests.

import { pack, unpack, unpackPairs, viewInt64 } from "./packed.js";
import { firstEntries, idOf, range } from "./state.js";

/** @import * as wit from "../types/wit.js" */

/** @implements {wit.Store} */
export class MemoryStore {
  /** @type {Map<string, { key: Uint8Array, value: Uint8Array | null, expiry: number }>} */
  #entries = new Map();
  #now = 0;

  /**
   * Moves the clock by which entries expire. It never goes back.
   * @param {number} nowMs
   */
  advance(nowMs) {
    this.#now = Math.max(this.#now, nowMs);
  }

  /** @type {wit.Store["get"]} */
  get(keys) {
    return pack(unpack(keys).map((key) => key && this.#alive(idOf(key))));
  }

  /** @type {wit.Store["scan"]} */
  scan(prefix, after, limit) {
    const inRange = range(prefix, after);
    /** @type {Map<string, [Uint8Array, Uint8Array | null]>} */
    const found = new Map();
    for (const [id, { key }] of this.#entries) {
      if (inRange(id)) found.set(id, [key, this.#alive(id)]);
    }
    return pack(firstEntries(found, limit).flat());
  }

  /** @param {wit.StateWrites} writes */
  apply({ entries, lifetimes }) {
    unpackPairs(entries).forEach(([key, value], index) => {
      const lifetime = Number(viewInt64(lifetimes)[index]);
      this.#entries.set(idOf(key), { key, value, expiry: lifetime < 0 ? Infinity : this.#now + lifetime });
    });
  }

  /** @param {string} id */
  #alive(id) {
    const entry = this.#entries.get(id);
    return entry && entry.expiry > this.#now ? entry.value : null;
  }
}
