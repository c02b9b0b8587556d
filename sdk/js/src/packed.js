// The packed form of byte strings and headers that plugin.wit describes.

import { wrongType } from "./errors.js";

/** @import { Bytes, Header, HeadersInput } from "../types/index.js" */
/** @import { Blobs } from "../types/wit.js" */

/** In a column of indexes, read as signed: none in particular. */
export const NO_INDEX = -1;
/** Ends are read as signed, so a null blob's is negative, and this mask gives its position. */
export const POSITION = 0x7fffffff;

const NULL_BIT = -0x80000000;
const NULL_LENGTH = -1;
const LENGTH_ROOM = new Uint8Array(4);
const MAX_SHORT_TEXT = 1024;
/** UTF-8 takes up to three bytes for each UTF-16 unit. */
const LANDING_BYTES = 3 * MAX_SHORT_TEXT;

const encoder = new TextEncoder();
const lenientDecoder = new TextDecoder("utf-8", { ignoreBOM: true });
const strictDecoder = new TextDecoder("utf-8", { ignoreBOM: true, fatal: true });

/**
 * Null if the bytes are not UTF-8.
 * @param {Uint8Array} bytes
 */
export function decode(bytes) {
  try {
    return strictDecoder.decode(bytes);
  } catch {
    return null;
  }
}

/** @type {(field: Bytes, what: string) => Uint8Array} */
export function toBytes(field, what) {
  if (typeof field === "string") return encoder.encode(field);
  if (field instanceof Uint8Array) return field;
  throw wrongType(what, "a string or a Uint8Array", field);
}

/** @type {(numbers: number[]) => Uint8Array} */
export const packInt32 = (numbers) => new Uint8Array(new Int32Array(numbers).buffer);

/** @type {(numbers: number[]) => Uint8Array} */
export const packInt64 = (numbers) => new Uint8Array(BigInt64Array.from(numbers, BigInt).buffer);

/** @type {(column: Uint8Array) => Int32Array} */
export const viewInt32 = (column) => new Int32Array(column.buffer, column.byteOffset, column.length / 4);

/** @type {(column: Uint8Array) => BigInt64Array} */
export const viewInt64 = (column) => new BigInt64Array(column.buffer, column.byteOffset, column.length / 8);

export class BlobReader {
  /** @param {Blobs} blobs */
  constructor({ ends, data }) {
    this.ends = viewInt32(ends);
    this.data = data;
    this.buffer = data.buffer;
    this.base = data.byteOffset;
  }

  /** @param {number} index */
  get(index) {
    const end = this.ends[index];
    if (end < 0) return null;
    const start = index === 0 ? 0 : this.ends[index - 1] & POSITION;
    return new Uint8Array(this.buffer, this.base + start, end - start);
  }
}

/** @type {(blobs: Blobs) => (Uint8Array | null)[]} */
export function unpack(blobs) {
  const reader = new BlobReader(blobs);
  return Array.from(reader.ends, (_, index) => reader.get(index));
}

/**
 * The keys and values of alternating blobs.
 * @type {(blobs: Blobs) => [Uint8Array, Uint8Array | null][]}
 */
export function unpackPairs(blobs) {
  const list = unpack(blobs);
  return Array.from({ length: list.length / 2 }, (_, at) => [list[2 * at] ?? new Uint8Array(), list[2 * at + 1]]);
}

export class BlobWriter {
  constructor() {
    /** @type {number[]} */
    this.ends = [];
    this.size = 0;
    this.capacity = 0;
    /** `capacity` bytes for blobs, then the `landing`. */
    this.data = new Uint8Array(LANDING_BYTES);
    /** Short text is encoded here and then moved, which is cheaper than making a view or a buffer for each. */
    this.landing = this.data;
  }

  /**
   * Adds bytes to the blob that is being written, and returns the end to note for it.
   * @param {Bytes | null} field
   * @param {string} what Names the field in the error for a wrong type.
   */
  append(field, what) {
    const start = this.size;
    if (typeof field === "string" && field.length <= MAX_SHORT_TEXT) {
      if (start + LANDING_BYTES > this.capacity) this.grow(start + LANDING_BYTES);
      const { written } = encoder.encodeInto(field, this.landing);
      this.data.copyWithin(start, this.capacity, this.capacity + written);
      return (this.size = start + written);
    }
    if (field === null) return start | NULL_BIT;
    const bytes = field instanceof Uint8Array ? field : toBytes(field, what);
    const end = start + bytes.length;
    if (end > this.capacity) this.grow(end);
    this.data.set(bytes, start);
    return (this.size = end);
  }

  /**
   * Adds a record's three blobs, or nothing if one of them has a wrong type.
   * @param {Bytes | null} key
   * @param {Bytes | null} value
   * @param {Uint8Array | null} packedHeaders
   * @param {HeadersInput | undefined} headers These follow the packed ones.
   */
  pushRecord(key, value, packedHeaders, headers) {
    const start = this.size;
    try {
      const keyEnd = this.append(key, "a key that is not null");
      const valueEnd = this.append(value, "a value that is not null");
      if (packedHeaders !== null) this.append(packedHeaders, "headers");
      if (headers !== undefined) this.appendHeaders(headers);
      this.ends.push(keyEnd, valueEnd, this.size);
    } catch (error) {
      this.size = start;
      throw error;
    }
  }

  /** @param {number} count How many blobs to keep. */
  truncate(count) {
    this.ends.length = count;
    this.size = count === 0 ? 0 : this.ends[count - 1] & POSITION;
  }

  /** @returns {Blobs} */
  finish() {
    return { ends: packInt32(this.ends), data: this.data.subarray(0, this.size) };
  }

  /**
   * @private
   * @param {HeadersInput} headers
   */
  appendHeaders(headers) {
    for (const [name, value] of headerPairs(headers)) {
      if (/** @type {unknown} */ (name) === null) throw wrongType("a header's name", "a string", name);
      this.appendCounted(name, "a header's name");
      this.appendCounted(value, "a header's value that is not null");
    }
  }

  /**
   * @private
   * @param {Bytes | null} field
   * @param {string} what
   */
  appendCounted(field, what) {
    const start = this.append(LENGTH_ROOM, "a length");
    const end = this.append(field, what);
    const length = end < 0 ? NULL_LENGTH : end - start;
    for (let byte = 0; byte < 4; byte++) this.data[start - 4 + byte] = length >> (8 * byte);
  }

  /**
   * @private
   * @param {number} size
   */
  grow(size) {
    const capacity = Math.max(size, 2 * this.capacity);
    const data = new Uint8Array(capacity + LANDING_BYTES);
    data.set(this.data);
    this.capacity = capacity;
    this.data = data;
    this.landing = data.subarray(capacity);
  }
}

/** @type {(fields: (Uint8Array | null)[]) => Blobs} */
export function pack(fields) {
  const writer = new BlobWriter();
  for (const field of fields) writer.ends.push(writer.append(field, "a blob"));
  return writer.finish();
}

/** @type {(blob: Uint8Array | null) => Header[]} */
export function unpackHeaders(blob) {
  if (blob === null) return [];
  let at = 0;
  const next = () => {
    const length = blob[at] | (blob[at + 1] << 8) | (blob[at + 2] << 16) | (blob[at + 3] << 24);
    at += 4;
    return length === NULL_LENGTH ? null : blob.subarray(at, (at += length));
  };
  /** @type {Header[]} */
  const headers = [];
  while (at < blob.length) headers.push([lenientDecoder.decode(next() ?? undefined), next()]);
  return headers;
}

/** @param {HeadersInput} headers */
function headerPairs(headers) {
  if (Object(headers) !== headers) throw wrongType("headers", "an object or a list of pairs", headers);
  const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  for (const pair of pairs) {
    if (!Array.isArray(pair)) throw wrongType("a header", "a pair of a name and a value", pair);
  }
  return pairs;
}
