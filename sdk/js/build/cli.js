#!/usr/bin/env node
// Builds the project in the current folder into a component.

import { writeFile } from "node:fs/promises";

import { BuildError } from "./error.js";
import { installToolchain } from "./toolchain.js";

try {
  const [output = "plugin.wasm", ...rest] = process.argv.slice(2);
  if (output.startsWith("-") || rest.length > 0) throw new BuildError("usage: pillion-componentize [OUTPUT.wasm]");
  installToolchain();
  const { bundleProject } = await import("./bundle.js");
  const bundle = await bundleProject(process.cwd());
  const { makeComponent } = await import("./component.js");
  await writeFile(output, await makeComponent(bundle));
} catch (error) {
  if (!(error instanceof BuildError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
