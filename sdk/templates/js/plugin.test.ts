import assert from "node:assert/strict";
import { test } from "node:test";

import { run } from "pillion-sdk/testing";

import plugin from "./plugin.js";

test("only large orders pass", () => {
  const { values } = run(plugin, ['{"amount":5}', '{"amount":1000}']);
  assert.deepEqual(values, ['{"amount":1000}']);
});

test("what is not JSON is rejected", () => {
  const { rejected } = run(plugin, ["not json"]);
  assert.match(rejected[0].reason, /not JSON/);
});
