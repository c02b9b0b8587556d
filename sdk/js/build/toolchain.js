// npm leaves out the dependencies of a package that is linked from outside the project, as `file:../sdk/js` is.
// They are then installed here, once for all the projects that share this copy of the SDK.

import { spawnSync } from "node:child_process";
import { copyFileSync, existsSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

import { BuildError } from "./error.js";

export const SDK_FOLDER = join(import.meta.dirname, "..");

export function installToolchain() {
  if (isInstalled()) return;
  console.error(`Installing the build tools into ${SDK_FOLDER}`);
  // Staged and then renamed, so that builds which start together never see half an installation.
  const staging = mkdtempSync(join(SDK_FOLDER, ".installing-"));
  try {
    for (const file of ["package.json", "package-lock.json"]) {
      if (existsSync(join(SDK_FOLDER, file))) copyFileSync(join(SDK_FOLDER, file), join(staging, file));
    }
    const npm = spawnSync("npm install --ignore-scripts --no-audit --no-fund", {
      cwd: staging,
      shell: true,
      stdio: ["ignore", "ignore", "inherit"],
    });
    if (npm.status !== 0) throw new BuildError(`cannot install the build tools: run \`npm install\` in ${SDK_FOLDER}`);
    replaceModules(join(staging, "node_modules"));
  } finally {
    rmSync(staging, { recursive: true });
  }
}

/** @param {string} staged */
function replaceModules(staged) {
  const modules = join(SDK_FOLDER, "node_modules");
  if (isInstalled()) return;
  if (existsSync(modules)) renameSync(modules, `${staged}.old`);
  try {
    renameSync(staged, modules);
  } catch (error) {
    if (!isInstalled()) throw error;
  }
}

function isInstalled() {
  const { resolve } = createRequire(import.meta.url);
  return Object.entries(readManifest(SDK_FOLDER).dependencies ?? {}).every(([name, version]) => {
    const folder = resolve.paths(name)?.find((modules) => existsSync(join(modules, name)));
    return folder !== undefined && readManifest(join(folder, name)).version === version;
  });
}

/** @type {(folder: string) => { version?: string, main?: string, dependencies?: Record<string, string> }} */
export function readManifest(folder) {
  const path = join(folder, "package.json");
  return existsSync(path) ? /** @type {object} */ (JSON.parse(readFileSync(path, "utf8"))) : {};
}
