// The build loads the plugin once, only to find what is wrong with it. Each instance loads it again, so that none keeps
// the build's time or random numbers.

/**
 * Runs `load` with stand-ins for what would trap while the snapshot is made, and then forgets the globals that it set.
 * @param {() => void} load
 */
export function onTrial(load) {
  const globals = new Set(Reflect.ownKeys(globalThis));
  let rolls = 0;
  const random = () => (++rolls * Math.SQRT2) % 1;
  /** @param {Uint8Array} array */
  const getRandomValues = (array) => {
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    bytes.set(bytes.map(() => 256 * random()));
    return array;
  };
  const undo = [
    replace(Math, { random }),
    replace(crypto, { getRandomValues, randomUUID: () => "00000000-0000-4000-8000-000000000000" }),
    replace(performance, { now: () => 0 }),
    replace(globalThis, { setTimeout: () => 0, setInterval: () => 0 }),
  ];
  load();
  for (const restore of undo) restore();
  for (const name of Reflect.ownKeys(globalThis)) {
    if (!globals.has(name)) Reflect.deleteProperty(globalThis, name);
  }
}

/** @type {(owner: object, standIns: object) => () => void} */
function replace(owner, standIns) {
  const originals = Object.fromEntries(Object.keys(standIns).map((name) => [name, Reflect.get(owner, name)]));
  Object.assign(owner, standIns);
  return () => Object.assign(owner, originals);
}
