// Bundles a project and its dependencies into one module: the `pillion:bundle` of src/guest/imports.d.ts.

import { existsSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join } from "node:path";

import { decode } from "@jridgewell/sourcemap-codec";
import { build, transform } from "esbuild";

import { BUNDLE_FILE } from "../src/guest/stack.js";
import { BuildError } from "./error.js";
import { readManifest } from "./toolchain.js";

/** @import { BuildFailure, Message } from "esbuild" */
/** @import { Origins } from "../src/guest/stack.js" */

const MAX_ERRORS = 5;

/** @param {string} folder */
export async function bundleProject(folder) {
  const { outputFiles } = await build({
    absWorkingDir: folder,
    entryPoints: [findEntry(folder)],
    outfile: BUNDLE_FILE,
    write: false,
    bundle: true,
    external: ["pillion-sdk"],
    // Packages' builds for browsers are the ones that do without Node.
    platform: "browser",
    define: { "process.env.NODE_ENV": '"production"', global: "globalThis" },
    target: "es2024",
    format: "cjs",
    sourcemap: "inline",
    sourcesContent: false,
    logLevel: "silent",
  }).catch((/** @type {unknown} */ failure) => {
    const { errors } = /** @type {Partial<BuildFailure>} */ (failure);
    throw errors ? new BuildError(errors.slice(0, MAX_ERRORS).map(describe).join("\n")) : failure;
  });
  // A step of its own, or patterns that nothing uses would no longer be left out of the bundle.
  const { code, map } = await transform(outputFiles[0].text, {
    target: "es2024",
    supported: {
      // The engine lacks `\p{..}`. As `new RegExp`, such a pattern fails only where it is used, and with a stack.
      "regexp-unicode-property-escapes": false,
      // As `new Promise`, an async function's call is seen by the guest, which refuses it.
      "async-await": false,
    },
    banner: "export function load(module, require) {",
    footer: "}",
    sourcemap: "external",
    sourcesContent: false,
  });
  return `${code}\nexport const origins = ${JSON.stringify(JSON.stringify(originsOf(map)))};\n`;
}

/** @param {string} folder */
function findEntry(folder) {
  const { main } = readManifest(folder);
  const names = main === undefined ? ["plugin.ts", "plugin.js"] : [main];
  const entry = names.map((name) => join(folder, name)).find(existsSync);
  if (entry === undefined) throw new BuildError(`there is no ${names.join(" or ")}: name the handler's file as "main"`);
  return entry;
}

/** @param {Message} message */
function describe({ location, text }) {
  const place = location ? `${location.file}:${location.line}:${location.column + 1}: ` : "";
  const missing = /^Could not resolve "(.*)"/.exec(text)?.[1];
  if (missing !== undefined && isBuiltin(missing)) {
    return `${place}"${missing}" is part of Node.js, which a plugin lacks: use a package that works without it`;
  }
  return place + (text.startsWith("Top-level await") ? "a plugin is synchronous, so it cannot use `await`" : text);
}

/** @type {(sourceMap: string) => Origins} */
function originsOf(sourceMap) {
  const { sources, mappings } = /** @type {{ sources: string[], mappings: string }} */ (JSON.parse(sourceMap));
  const lines = decode(mappings).map((segments) => {
    /** @type {Origins["lines"][number]} */
    const stretches = [];
    for (const [column, file, line] of segments) {
      const last = stretches.at(-1);
      if (file === undefined || line === undefined || (last?.[1] === file && last[2] === line)) continue;
      stretches.push([column, file, line]);
    }
    return stretches;
  });
  return { files: sources.map((path) => path.replace(/^.*node_modules\//, "")), lines };
}
