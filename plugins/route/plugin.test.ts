import assert from "node:assert/strict";
import { test } from "node:test";

import { Harness, run } from "pillion-sdk/testing";

import type { Condition } from "./config.js";
import route from "./plugin.js";

const rules = [
  { target: "review", when: [{ field: "amount", at_least: 1000 }] },
  { target: "europe", when: [{ field: "customer.country", one_of: ["DE", "FR"] }] },
];

function holds(condition: Condition, content: unknown): boolean {
  const config = { rules: [{ target: "hit", when: [condition] }], unmatched: "drop" };
  const { sent, rejected } = run(route, [JSON.stringify(content)], config);
  assert.deepEqual(rejected, []);
  return sent.length === 1;
}

test("the first rule that matches wins, and the record is unchanged", () => {
  const value = '{"id": 9007199254740993, "amount": 1000, "customer": {"country": "DE"}}';
  const inputs = [{ key: "k", value, headers: { trace: "t" } }, '{"customer":{"country":"FR"}}'];
  const { sent } = run(route, inputs, { rules });
  assert.deepEqual(sent[0], { source: 0, target: "review", key: "k", value, headers: [["trace", "t"]] });
  assert.equal(sent[1].target, "europe");
});

test("each test holds only for values of its own type", () => {
  const cases: [Omit<Condition, "field">, hit: unknown, miss: unknown][] = [
    [{ equals: false }, false, 0],
    [{ one_of: [1, "a"] }, "a", "1"],
    [{ starts_with: "1" }, "12", 12],
    [{ at_least: 5 }, 5, "6"],
    [{ at_least: 1, below: 5 }, 4.9, 5],
    [{ exists: true }, 0, null],
    [{ exists: false }, undefined, ""],
  ];
  for (const [tests, hit, miss] of cases) {
    const outcomes = [hit, miss].map((value) => holds({ field: "a.0", ...tests }, { a: [value] }));
    assert.deepEqual(outcomes, [true, false], JSON.stringify(tests));
  }
  assert.equal(holds({ field: "constructor", exists: true }, {}), false);
});

test("`unmatched` decides about the rest, tombstones included", () => {
  const outcomes = ["forward", "drop", "reject"].map((unmatched) => {
    const { sent, rejected } = run(route, ["{}", { value: null }], { rules, unmatched });
    return [sent.filter(({ target }) => target === null).length, rejected.length];
  });
  assert.deepEqual(outcomes.flat(), [2, 0, 0, 0, 0, 2]);
});

test("a mistake in the configuration is named", () => {
  const start = (when: object) => () => new Harness(route, { rules: [{ target: "t", when: [when] }] });
  assert.throws(start({ field: "a", equal: 1 }), /rules\.0\.when\.0\.equal:/);
  assert.throws(start({ field: "a" }), /needs a test/);
  assert.throws(() => new Harness(route), /rules:/);
});
