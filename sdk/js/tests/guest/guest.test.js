// Builds real components, and runs them on the pillion that the variable PILLION names.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, before, test } from "node:test";

const scratch = mkdtempSync(join(tmpdir(), "pillion-"));
let probe = "";

/** @param {Record<string, string>} files */
function build(files) {
  const cwd = mkdtempSync(join(scratch, "project-"));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  const cli = join(import.meta.dirname, "../../build/cli.js");
  return { ...spawnSync(process.execPath, [cli], { cwd, encoding: "utf8" }), wasm: join(cwd, "plugin.wasm") };
}

/**
 * @param {string[]} values
 * @param {string[]} options
 */
function tryOn(values, ...options) {
  const input = join(scratch, "input.jsonl");
  writeFileSync(input, values.map((value) => JSON.stringify({ key: "k", value })).join("\n"));
  const command = ["test", "--plugin", probe, "--input", input, ...options];
  const { stdout, stderr } = spawnSync(process.env.PILLION ?? "pillion", command, { encoding: "utf8" });
  const lines = stdout.split("\n").filter(Boolean);
  return { stderr, printed: lines.map((line) => /** @type {Record<string, string>} */ (JSON.parse(line))) };
}

before(() => {
  const built = build({ "plugin.ts": readFileSync(join(import.meta.dirname, "probe.ts"), "utf8") });
  assert.equal(built.status, 0, built.stderr);
  probe = built.wasm;
});

after(() => rmSync(scratch, { recursive: true }));

test("a stack names the source file and line, and nothing else", () => {
  const [{ rejected }] = tryOn(["explode"]).printed;
  assert.match(rejected, /: RangeError: the boiler burst at explode \(plugin\.ts:9\) at plugin\.ts:20$/);
});

test("what the engine cannot do rejects just that record", () => {
  const [recursed, fetched, matched] = tryOn(["recurse", "fetch", "letters"]).printed;
  assert.match(matched.rejected, /invalid property name in regular expression.*plugin\.ts/);
  assert.match(recursed.rejected, /too much recursion/);
  assert.match(fetched.rejected, /no network/);
});

test("a promise that nobody awaits cannot lose its record", () => {
  const reasons = tryOn(["float", "refuse"]).printed.map(({ rejected }) => rejected);
  assert.equal(
    reasons.filter((reason) => /must be synchronous.*plugin\.ts:\d+/.test(reason)).length,
    2,
    reasons.join(),
  );
});

test("the top level runs anew in each instance", () => {
  const started = Date.now();
  const [first, second] = [0, 1].map(
    () => /** @type {Record<string, number>} */ (JSON.parse(tryOn(["loaded"]).printed[0].value)),
  );
  assert.ok(first.time >= started);
  assert.notEqual(first.random, second.random);
  assert.notEqual(first.uuid, second.uuid);
});

test("the console and a long message reach the log", () => {
  const { stderr } = tryOn(["console", "long"]);
  assert.match(stderr, /warn.*careful {"n":1}/i);
  assert.match(stderr, /x{1900}/);
});

test("memory stays small", () => {
  const config = join(scratch, "pillion.toml");
  const plugin = `plugin = { path = "${probe}", max_memory = "64MiB" }`;
  const pipeline = `group = "g"\ntopics = ["t"]\nsink.type = "none"\n${plugin}`;
  writeFileSync(config, `kafka.brokers = "localhost:9092"\n[[pipeline]]\n${pipeline}`);
  const load = Array.from({ length: 200_000 }, () => "x".repeat(500));
  const { printed, stderr } = tryOn(["loaded", ...load, "loaded"], "--config", config);
  assert.match(stderr, /^200002 in, 2 out, 0 rejected/);
  assert.equal(printed[0].value, printed[1].value, "the host replaced the instance");
});

test("a failed build names the cause", () => {
  const uses = 'import "old"; export default () => {};';
  /** @type {[Record<string, string>, RegExp][]} */
  const cases = [
    [{}, /no plugin\.ts or plugin\.js/],
    [{ "plugin.ts": "\nlet 5;" }, /^plugin\.ts:2:\d+: Expected/],
    [{ "plugin.js": "await 1;" }, /cannot use `await`/],
    [{ "plugin.js": uses, "node_modules/old/index.js": 'require("fs");' }, /old\/index\.js:1:9: "fs" is part of Node/],
    [{ "plugin.js": uses, "node_modules/old/index.js": "Buffer.of();" }, /Buffer is not defined\n.*old\/index\.js:1/],
    [{ "plugin.js": "export function handle() {}" }, /the default export must be a handler/],
  ];
  for (const [files, pattern] of cases) {
    const { status, stderr } = build(files);
    assert.match(stderr, pattern);
    assert.ok(status === 1 && stderr.length < 300, stderr);
  }
});
