import assert from "node:assert/strict";
import { test } from "node:test";

import { run } from "pillion-sdk/testing";

import filter from "./plugin.js";

test("only paid orders pass, under their key", () => {
  const { sent, rejected } = run(filter, [
    { key: "a", value: '{"id": 1, "status": "new", "amount": 5}' },
    { key: "b", value: '{"note": [{}], "amount": 19.90, "status": "paid", "id": 2}' },
    { key: "c", value: ' {"id": "A-7", "status": "p\\u0061id", "amount": -1e3}' },
  ]);
  assert.deepEqual(
    sent.map(({ key, value }) => [key, value]),
    [
      ["b", '{"id":2,"amount":19.9}'],
      ["c", '{"id":"A-7","amount":-1000}'],
    ],
  );
  assert.deepEqual(rejected, []);
});

test("what is not an order is rejected, without a stack", () => {
  const inputs = [
    { value: null },
    "",
    "null",
    "not json",
    '[1, "paid", 5]',
    '{"id": 1, "status": "paid"}',
    '{"id": null, "status": "paid", "amount": 5}',
    '{"id": 1, "status": "new", "amount": "5"}',
    '{"id": 1, "status": 2, "amount": 5}',
    '{"id": 1, "status": "paid", "amount": 5} trailing',
    Buffer.from('{"id": 1, "status": "paid", "amount": 5, "note": "\xff"}', "latin1"),
  ];
  const { sent, rejected } = run(filter, inputs);
  assert.deepEqual([sent.length, rejected.length], [0, inputs.length]);
  assert.ok(rejected.every(({ reason }) => !reason.includes("\n")));
});
