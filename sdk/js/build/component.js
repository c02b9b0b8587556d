// Puts a bundle, the SDK's guest side and the JavaScript engine together.

import { existsSync } from "node:fs";
import { mkdtemp, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { componentize } from "@bytecodealliance/componentize-js";
import { build } from "esbuild";

import { BUNDLE_FILE } from "../src/guest/stack.js";
import { frugalEngine } from "./engine.js";
import { BuildError } from "./error.js";
import { SDK_FOLDER } from "./toolchain.js";

/** @param {string} bundle */
export async function makeComponent(bundle) {
  const [project, folder] = [process.cwd(), await realpath(await mkdtemp(join(tmpdir(), "pillion-")))];
  const [sourcePath, engine] = [join(folder, "sdk.js"), join(folder, "engine.wasm")];
  try {
    await writeFile(join(folder, BUNDLE_FILE), bundle);
    await writeFile(engine, await frugalEngine());
    await bundleGuest(sourcePath);
    // componentize-js shortens paths by the current folder's, even where that is only a prefix of their text.
    process.chdir(folder);
    const { component } = await componentize({
      sourcePath,
      engine,
      witPath: witPath(),
      worldName: "plugin",
      disableFeatures: ["http", "fetch-event"],
      // The portable baseline interpreter has inline caches, which make calls and new objects a third cheaper.
      env: { ENABLE_PBL: "1" },
    }).catch(explainFailure);
    return component;
  } finally {
    process.chdir(project);
    await rm(folder, { recursive: true });
  }
}

/** @param {string} outfile */
function bundleGuest(outfile) {
  return build({
    absWorkingDir: SDK_FOLDER,
    entryPoints: ["src/guest/main.js"],
    outfile,
    bundle: true,
    format: "esm",
    alias: { "pillion:bundle": `./${BUNDLE_FILE}` },
    external: ["pillion:plugin/*", `./${BUNDLE_FILE}`],
  });
}

/** `npm pack` leaves out a symbolic link, so a packed SDK has a copy in dist/. */
function witPath() {
  const linked = join(SDK_FOLDER, "plugin.wit");
  return existsSync(linked) ? linked : join(SDK_FOLDER, "dist", "plugin.wit");
}

/** @type {(failure: unknown) => never} */
function explainFailure(failure) {
  const text = failure instanceof Error ? failure.message : String(failure);
  const cause = /<pillion>(.*?)<\/pillion>/s.exec(text)?.[1] ?? text.replace(/^.*<wasm function \d+>\n/gm, "");
  const needsNode = /\b(process|Buffer|__dirname|Intl|WebAssembly) is not defined/.test(cause);
  const hint = needsNode ? "\nA plugin does not run on Node.js: use code that works without this." : "";
  throw new BuildError(`the plugin does not load: ${cause}${hint}`);
}
