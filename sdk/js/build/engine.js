// SpiderMonkey collects long-lived garbage, which every batch's buffer is, only once there are 27 to 114 MiB of it, and
// Wasm memory never shrinks. componentize-js has no setting for that, so the two defaults are lowered in a copy of its
// engine. The thresholds still grow with what a plugin keeps alive.

import { readFile } from "node:fs/promises";

import { BuildError } from "./error.js";

const MIB = 1n << 20n;
const THRESHOLD = 4n * MIB;
const I64_CONST = 0x42;

/** The compiler stores each default together with the 32-bit field that follows it. */
const DEFAULTS = [
  { name: "JSGC_ALLOCATION_THRESHOLD", value: 27n * MIB, neighbour: 100n * MIB },
  { name: "JSGC_MALLOC_THRESHOLD_BASE", value: 38n * MIB, neighbour: MIB },
];

export async function frugalEngine() {
  const componentizer = import.meta.resolve("@bytecodealliance/componentize-js");
  const engine = await readFile(new URL("../lib/starlingmonkey_embedding.wasm", componentizer));
  for (const { name, value, neighbour } of DEFAULTS) {
    const original = instruction((neighbour << 32n) | value);
    const at = engine.indexOf(original);
    if (at < 0 || at !== engine.lastIndexOf(original)) {
      throw new BuildError(`cannot find ${name} in the engine: install the componentize-js that pillion-sdk names`);
    }
    engine.set(instruction((neighbour << 32n) | THRESHOLD), at);
  }
  return engine;
}

/**
 * `i64.const` of a positive number, in signed LEB128. Its length depends only on the high half.
 * @param {bigint} number
 */
function instruction(number) {
  const bytes = [I64_CONST];
  for (; number >= 0x40n; number >>= 7n) bytes.push(Number(number & 0x7fn) | 0x80);
  return Uint8Array.of(...bytes, Number(number));
}
