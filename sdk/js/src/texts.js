// Decodes a run of neighbouring values at once. The guest has no JIT, so one `decode` and one `split` for the run cost
// a third of one `decode` for each value.

import { decode, POSITION } from "./packed.js";

/** @import { BlobReader } from "./packed.js" */

export const RUN_BITS = 7;
export const RUN_MASK = (1 << RUN_BITS) - 1;

const MAX_RUN_BYTES = 128 * 1024;
// Two different characters, so that no value's end can make it match early.
const SEPARATOR = "\0\x01";
const SOURCE = MAX_RUN_BYTES + (SEPARATOR.length << RUN_BITS);

/** The separated values are put together at the front, from a copy of the run at `SOURCE`. */
const scratch = new Uint8Array(SOURCE + MAX_RUN_BYTES);

/**
 * The values of one run of records, with "" for null. None at all if the run is large, or a value is not UTF-8 or
 * holds the separator.
 * @param {BlobReader} records
 * @param {number} run
 * @returns {string[]}
 */
export function decodeRun({ ends, data }, run) {
  const first = 3 * (run << RUN_BITS);
  const last = Math.min(first + (3 << RUN_BITS), ends.length);
  const from = ends[first] & POSITION;
  const bytes = data.subarray(from, ends[last - 2] & POSITION);
  if (bytes.length > MAX_RUN_BYTES) return [];

  // Locals, because the interpreter reaches them faster than a module's variables.
  const [work, mask, shift] = [scratch, POSITION, SOURCE - from];
  work.set(bytes, SOURCE);
  work.fill(0, 0, bytes.length + (SEPARATOR.length << RUN_BITS));
  let size = 0;
  for (let blob = first; blob < last; blob += 3) {
    const start = (ends[blob] & mask) + shift;
    const end = (ends[blob + 1] & mask) + shift;
    work.copyWithin(size, start, end);
    size += end - start + 2;
    work[size - 1] = 1;
  }
  const texts = decode(work.subarray(0, size - SEPARATOR.length))?.split(SEPARATOR);
  return texts?.length === (last - first) / 3 ? texts : [];
}
