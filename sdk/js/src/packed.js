// The packed form of byte strings and headers that plugin.wit describes.

import { wrongType } from "./errors.js";

/** @import { Bytes, Header, HeadersInput } from "../types/index.js" */
/** @import { Blobs } from "../types/wit.js" */

/** In a column of indexes, read as signed: none in particular. */
export const NO_INDEX = -1;
/** Ends are read as signed, so a null blob's is negative, and this mask gives its position. */
export const POSITION = 0x7fffffff;

const NULL_BIT = ~POSITION;
const NULL_LENGTH = -1;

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
    this.data = new Uint8Array(1024);
    this.capacity = this.data.length;
    this.size = 0;
  }

  /**
   * @param {Bytes | null} field
   * @param {string} what Names the field in the error for a wrong type.
   */
  push(field, what) {
    if (field === null) {
      this.ends.push(this.size | NULL_BIT);
    } else {
      this.append(toBytes(field, what));
      this.ends.push(this.size);
    }
  }

  /**
   * Adds a blob of headers: those that are packed already, then the others.
   * @param {Uint8Array | null} packed
   * @param {HeadersInput | undefined} headers
   */
  pushHeaders(packed, headers) {
    if (packed !== null) this.append(packed);
    if (headers !== undefined) {
      for (const [name, value] of headerPairs(headers)) {
        this.appendCounted(toBytes(name, "a header's name"));
        this.appendCounted(value === null ? null : toBytes(value, "a header's value"));
      }
    }
    this.ends.push(this.size);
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
   * @param {Uint8Array} bytes
   */
  append(bytes) {
    const size = this.size + bytes.length;
    if (size > this.capacity) this.grow(size);
    this.data.set(bytes, this.size);
    this.size = size;
  }

  /**
   * @private
   * @param {Uint8Array | null} bytes
   */
  appendCounted(bytes) {
    const length = bytes === null ? NULL_LENGTH : bytes.length;
    this.append(new Uint8Array([length, length >> 8, length >> 16, length >> 24]));
    if (bytes !== null) this.append(bytes);
  }

  /**
   * @private
   * @param {number} size
   */
  grow(size) {
    const data = new Uint8Array(Math.max(size, 2 * this.capacity));
    data.set(this.data);
    this.data = data;
    this.capacity = data.length;
  }
}

/** @type {(fields: (Uint8Array | null)[]) => Blobs} */
export function pack(fields) {
  const writer = new BlobWriter();
  for (const field of fields) writer.push(field, "a blob");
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
