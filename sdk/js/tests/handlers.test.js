import assert from "node:assert/strict";
import { test } from "node:test";

import { log, metrics, Reject, RetryLater } from "pillion-sdk";
import { Harness, run } from "pillion-sdk/testing";

/** @import { Handlers, KafkaRecord, Output, Plugin, RecordHandler } from "pillion-sdk" */

/** @type {(handler: RecordHandler) => string} */
const reasonOf = (handler) => run(handler, ["x"]).rejected[0].reason;

test("a record says where it stands, and still does after later calls", () => {
  /** @type {KafkaRecord[]} */
  const kept = [];
  const harness = new Harness((/** @type {KafkaRecord} */ record) => kept.push(record));
  const place = { topic: "orders", partition: 3 };
  harness.handle([{ value: "first", offset: 2 ** 40, timestamp: 0 }], place);
  harness.handle(["second"], place);
  assert.deepEqual(
    kept.map((record) => [record.topic, record.partition, record.offset, record.timestamp, record.text()]),
    [
      ["orders", 3, 2 ** 40, 0, "first"],
      ["orders", 3, 2 ** 40 + 1, null, "second"],
    ],
  );
});

test("a value that cannot be read is rejected without a stack", () => {
  const inputs = [{ value: null }, Uint8Array.of(255), "{"];
  const reasons = run((/** @type {KafkaRecord} */ record) => record.json(), inputs).rejected.map((it) => it.reason);
  assert.deepEqual(reasons.slice(0, 2), ["the value is null", "the value is not UTF-8"]);
  assert.match(reasons[2], /^the value is not JSON: [^\n]+$/);
});

test("an exception gives its type, message, own frames and cause", () => {
  class Burst extends Error {}
  const reason = reasonOf(function explode() {
    throw new Burst("the boiler", { cause: { code: 7n } });
  });
  assert.match(reason, /^Burst: the boiler\nat \S*explode .*handlers\.test\.js:\d+.*\ncaused by {"code":"7"}$/s);
  assert.doesNotMatch(reason, /src\/batch/);
});

test("a retry ends the call", () => {
  let calls = 0;
  const busy = () => {
    calls++;
    throw new RetryLater("busy", { afterMs: 1.5 });
  };
  assert.throws(() => run(busy, ["a", "b"]), { name: "RetryLater", message: "busy", afterMs: 2 });
  assert.equal(calls, 1);
  assert.throws(() => new RetryLater("busy", { afterMs: NaN }), RangeError);
});

test("a batch handler emits for the batch, and for single records inside `each`", () => {
  /** @type {Handlers} */
  const plugin = {
    batch(batch, out) {
      out.emit(null, Array.from(batch, (record) => record.text()).join());
      batch.each(out, (record) => {
        out.forward(record);
        if (record.text() === "a") throw new Reject("no");
      });
      out.emitJson(null, [batch.length, NaN]);
      assert.throws(() => batch.each(out, () => undefined), /once/);
    },
  };
  const { sent, values, rejected } = run(plugin, ["a", "b"]);
  assert.deepEqual(values, ["a,b", "b", "[2,null]"]);
  assert.deepEqual(
    sent.map(({ source }) => source),
    [null, 1, null],
  );
  assert.deepEqual(rejected, [{ source: 0, reason: "no" }]);
});

test("bytes are copied as they are emitted", () => {
  const scratch = Buffer.from("a");
  /** @type {RecordHandler} */
  const plugin = (_, out) => {
    out.emit(null, scratch);
    scratch[0]++;
  };
  assert.deepEqual(run(plugin, ["", ""]).values, ["a", "b"]);
});

test("a wrong type is named", () => {
  const wrong = /** @type {never} */ (5);
  /** @type {[RecordHandler, RegExp][]} */
  const cases = [
    [(_, out) => out.emit(wrong, ""), /a key .* not number/],
    [(_, out) => out.emit("", /** @type {never} */ ({})), /a value .* not object/],
    [(_, out) => out.emitJson("", undefined), /JSON can hold, not undefined/],
    [(_, out) => out.emit("", "", /** @type {never} */ ("audit")), /options .* not string/],
    [(_, out) => out.emit("", "", /** @type {never} */ ({ topic: "audit" })), /target and headers, not topic/],
    [(_, out) => out.emit("", "", { target: wrong }), /a target/],
    [(_, out) => out.emit("", "", { headers: wrong }), /headers must be/],
    [(_, out) => out.emit("", "", { headers: /** @type {never} */ (["ab"]) }), /a pair/],
    [(_, out) => out.forward(wrong), /an input record/],
    [(_, out) => out.state.get("k"), /state: true/],
    [() => metrics.count("n", 1, { code: wrong }), /the label code/],
  ];
  for (const [handler, pattern] of cases) assert.match(reasonOf(handler), pattern);
});

test("a plugin of the wrong shape is refused at the start", () => {
  const record = () => undefined;
  /** @type {[unknown, RegExp][]} */
  const cases = [
    [undefined, /default export must be a handler/],
    [{ record, batch: record }, /either/],
    [{ setup: record }, /what `setup` returns must be/],
    [{ setup: () => record, state: true }, /`state` belongs in/],
    [{ record, tick: record }, /go together/],
    [{ record, tick: record, tickIntervalMs: -1 }, /tickIntervalMs must be/],
    [async () => await Promise.resolve(), /synchronous/],
    [{ setup: () => Promise.resolve(record) }, /synchronous/],
    [{ *batch() {} }, /generator/],
  ];
  for (const [plugin, pattern] of cases) assert.throws(() => new Harness(/** @type {Plugin} */ (plugin)), pattern);
});

test("output is never lost silently to a promise", async () => {
  /** @type {Promise<void>[]} */
  const late = [];
  /** @type {(record: KafkaRecord, out: Output) => unknown} */
  const plugin = (record, out) => (late[0] = Promise.resolve().then(() => out.forward(record)));
  assert.throws(() => run(plugin, ["a"]), /returned a promise/);
  await assert.rejects(late[0], /after its call had ended/);
});

test("set-up gets the configuration, and methods keep their object", () => {
  class Greeter {
    /** @param {{ greeting: string }} config */
    constructor({ greeting }) {
      this.greeting = greeting;
    }
    /** @type {RecordHandler} */
    record(_, out) {
      out.emit(null, this.greeting);
    }
  }
  const plugin = { setup: (/** @type {{ greeting: string }} */ config) => new Greeter(config) };
  assert.deepEqual(run(plugin, [""], { greeting: "hello" }).values, ["hello"]);
});

test("logs are kept, and metrics are gathered for each call", () => {
  const harness = new Harness((/** @type {KafkaRecord} */ { offset }) => {
    metrics.count("seen", 2, offset === 0 ? { a: "1", b: "2" } : { b: "2", a: "1" });
    metrics.gauge("last", offset);
    metrics.observe("size", 1.5);
    if (offset === 0) log.warn("got", new Set([1]), null);
  });
  harness.handle(["", ""]);
  harness.handle([""]);
  assert.deepEqual(harness.logs, [{ level: "warn", message: "got [1] null" }]);
  assert.deepEqual(harness.metrics[0], { kind: "counter", name: "seen", labels: { a: "1", b: "2" }, value: 4 });
  assert.deepEqual(
    harness.metrics.map(({ name, value }) => `${name} ${value}`),
    ["seen 4", "last 1", "size 1.5", "size 1.5", "seen 2", "last 2", "size 1.5"],
  );
});
