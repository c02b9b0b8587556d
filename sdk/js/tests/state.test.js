import assert from "node:assert/strict";
import { test } from "node:test";

import { Reject, RetryLater } from "pillion-sdk";
import { Harness } from "pillion-sdk/testing";

import { MemoryStore } from "../src/memory.js";
import { Output } from "../src/output.js";
import { Random } from "./random.js";

/** @import { Handlers, RecordHandler, State } from "pillion-sdk" */

// The last two sort one way as UTF-8, and the other way as UTF-16.
const KEYS = ["", "a", "aa", "ab", "ac", "b", "a\uffee", "a😀"];

/** @param {Uint8Array | null} bytes */
const text = (bytes) => bytes && Buffer.from(bytes).toString();

/** @type {(a: string, b: string) => number} */
const byBytes = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));

/** @type {(random: Random, state: State, model: Map<string, string>) => void} */
function step(random, state, model) {
  const key = random.pick(KEYS);
  const action = random.pick(["put", "put", "delete", "get", "getMany", "scan"]);
  if (action === "put") {
    const value = random.pick(["", "1", "2", "3"]);
    state.put(key, value);
    model.set(key, value);
  } else if (action === "delete") {
    state.delete(key);
    model.delete(key);
  } else if (action === "get") {
    assert.equal(text(state.get(key)), model.get(key) ?? null);
  } else if (action === "getMany") {
    const keys = random.list(4, () => random.pick(KEYS));
    assert.deepEqual(
      state.getMany(keys).map(text),
      keys.map((key) => model.get(key) ?? null),
    );
  } else {
    const [prefix, after, limit] = [random.pick(["", "a"]), random.pick([null, key]), random.below(5)];
    const found = [...model].filter(([key]) => key.startsWith(prefix) && (after === null || byBytes(key, after) > 0));
    assert.deepEqual(
      state.scan(prefix, { after, limit }).map((entry) => entry.map(text)),
      found.sort(([a], [b]) => byBytes(a, b)).slice(0, limit),
    );
  }
}

test("state agrees with a plain map, over rejections and batches", () => {
  for (let seed = 0; seed < 200; seed++) {
    const random = new Random(seed);
    /** @type {Map<string, string>} */
    let model = new Map();
    /** @type {RecordHandler} */
    const record = (_, out) => {
      const changed = new Map(model);
      random.list(6, () => step(random, out.state, changed));
      if (random.below(3) === 0) throw new Reject("on purpose");
      model = changed;
    };
    const harness = new Harness({ state: true, record });
    for (let batch = 0; batch < 5; batch++) {
      for (const { reason } of harness.handle(["", "", "", ""]).rejected) {
        assert.equal(reason, "on purpose", `seed ${seed}: ${reason}`);
      }
    }
  }
});

test("the host is asked once for a key", (context) => {
  const store = new MemoryStore();
  const get = context.mock.method(store, "get");
  const { state } = new Output(store);
  state.put("own", "1");
  state.getMany(["a", "b", "a", "own"]);
  assert.deepEqual([state.get("b"), ...state.getMany(["a", "own"])].map(text), [null, null, "1"]);
  assert.deepEqual(
    get.mock.calls.map((call) => text(call.arguments[0].data)),
    ["ab"],
  );
});

test("changing a value in place does not change the state", () => {
  const { state } = new Output(new MemoryStore());
  const value = Buffer.from("a");
  state.put("k", value);
  for (const bytes of [value, state.get("k"), ...state.scan("", { limit: 1 })[0]]) bytes?.fill(0);
  assert.deepEqual(state.scan("", { limit: 1 })[0].map(text), ["k", "a"]);
});

test("entries expire, belong to their partition, and are not written by a call that fails", () => {
  /** @type {Handlers} */
  const plugin = {
    state: true,
    record(record, out) {
      out.state.put(record.text(), "1", { ttlMs: 1000 });
      if (record.text() === "busy") throw new RetryLater("busy");
    },
    tickIntervalMs: 1000,
    tick(_topic, _partition, _nowMs, out) {
      for (const [key] of out.state.scan("", { limit: 9 })) out.emit(null, key);
    },
  };
  const harness = new Harness(plugin);
  harness.handle([{ value: "brief", timestamp: 5000 }]);
  assert.throws(() => harness.handle(["lost", "busy"]), RetryLater);
  assert.deepEqual(harness.tick(5999, { partition: 1 }).values, []);
  assert.deepEqual(harness.tick(5999).values, ["brief"]);
  assert.deepEqual(harness.tick(6000).values, []);
});
