// Shows what only a built plugin can. guest.test.js names a line of this file.

import { log, type Plugin } from "pillion-sdk";

const loaded = { time: Date.now(), random: Math.random(), uuid: crypto.randomUUID() };
clearTimeout(setTimeout(() => undefined, performance.now() + crypto.getRandomValues(new Uint8Array(1))[0]));

function explode(): never {
  throw new RangeError("the boiler burst");
}

function recurse(depth: number): number {
  return recurse(depth + 1) + 1;
}

export default {
  setup: () => (record, out) => {
    const command = record.text();
    if (command === "loaded") out.emitJson(null, loaded);
    if (command === "explode") explode();
    if (command === "recurse") recurse(0);
    if (command === "fetch") void fetch("");
    if (command === "console") console.warn("careful", { n: 1 });
    if (command === "float") void explodeLater();
    if (command === "refuse") void Promise.reject(new Error("unseen"));
    if (command === "letters") /\p{L}/u.test("");
    if (command === "long") log.info("x".repeat(2047) + "😀");
  },
} satisfies Plugin;

async function explodeLater(): Promise<void> {
  await Promise.resolve(explode());
}

// eslint-disable-next-line @typescript-eslint/no-unused-vars -- As a library has them: it must not stop the build.
const UNUSED = /\p{Emoji}/u;
