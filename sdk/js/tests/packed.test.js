import assert from "node:assert/strict";
import { test } from "node:test";

import { run } from "pillion-sdk/testing";

import { BlobWriter } from "../src/packed.js";
import { Random } from "./random.js";

/** @import { Bytes, KafkaRecord, Output } from "pillion-sdk" */

const PIECES = ["a", "é", "😀", "\0", "\x01", "\ufeff", "€".repeat(500)];

/** @param {Random} random */
const text = (random) => random.list(5, () => random.pick(PIECES)).join("");

/**
 * Bytes begin with 0xFF, so that the harness never shows them as text.
 * @param {Random} random
 */
const field = (random) =>
  random.pick([null, text(random), Uint8Array.of(255, ...random.list(5, () => random.below(256)))]);

/** @param {Random} random */
function randomRecord(random) {
  const headers = random.list(3, () => /** @type {[string, Bytes | null]} */ ([text(random), field(random)]));
  return { key: field(random), value: field(random), headers };
}

test("the layout is the contract's", () => {
  const writer = new BlobWriter();
  writer.pushRecord(null, "é", null, { a: null, b: "" });
  const { ends, data } = writer.finish();
  assert.equal(Buffer.from(ends).toString("hex"), "00000080" + "02000000" + "14000000");
  assert.equal(Buffer.from(data).toString("hex"), "c3a9" + "0100000061ffffffff" + "010000006200000000");
});

test("records survive forwarding, copying, failed emits and rejections", () => {
  for (let seed = 0; seed < 300; seed++) {
    const random = new Random(seed);
    const inputs = [randomRecord(random), ...random.list(8, () => randomRecord(random))];
    const rejects = inputs.map(() => random.below(4) === 0);
    const { sent, rejected } = run((/** @type {KafkaRecord} */ record, /** @type {Output} */ out) => {
      out.forward(record, { target: "t" });
      // @ts-expect-error The last header's value has a wrong type.
      assert.throws(() => out.emit(record.key, record.value, { headers: [...record.headers, ["n", 1]] }), TypeError);
      out.emit(record.key, record.value, { headers: record.headers });
      if (rejects[record.offset]) throw new Error("no");
    }, inputs);

    const wanted = inputs.flatMap((input, source) =>
      rejects[source] ? [] : ["t", null].map((target) => ({ source, target, ...input })),
    );
    assert.deepEqual(sent, wanted, `seed ${seed}`);
    assert.equal(rejected.length, rejects.filter(Boolean).length, `seed ${seed}`);
  }
});

test("each record has its own text, whatever its neighbours hold", () => {
  for (let seed = 0; seed < 200; seed++) {
    const random = new Random(seed);
    const oddities = [null, "\0\x01", "x".repeat(140_000), Uint8Array.of(0xe2, 0x82), Uint8Array.of(0xac)];
    const usual = () => random.pick(["", "\x01a", "a\0", "\ufeffé", "😀", "plain"]);
    const values = ["first", ...random.list(400, () => (random.below(150) === 0 ? random.pick(oddities) : usual()))];
    /** @type {(string | null)[]} */
    const texts = values.map(() => null);
    run(
      (/** @type {KafkaRecord} */ record) => (texts[record.offset] = record.text()),
      values.map((value) => ({ ...randomRecord(random), value })),
    );
    assert.deepEqual(
      texts,
      values.map((value) => (typeof value === "string" ? value : null)),
      `seed ${seed}`,
    );
  }
});
