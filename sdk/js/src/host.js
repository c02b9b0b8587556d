// What differs between a built plugin and a native test. Each of them replaces these functions with its own.

/** @import { Level } from "../types/index.js" */
/** @import { Sample } from "../types/wit.js" */

const print = console.error.bind(console);

export const host = {
  /** @type {(level: Level, message: string) => void} */
  log(level, message) {
    print(`${level}: ${message}`);
  },

  /** @type {((samples: Sample[]) => void) | undefined} */
  report: undefined,

  /** @type {(stack: string) => string[]} The frames of the plugin's own code, innermost first. */
  frames: () => [],
};
