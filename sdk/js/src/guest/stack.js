// Turns the engine's frames, which point into the bundle, into the project's own files and lines.

/**
 * For each line of the bundle, where its stretches come from: their first column, file and line, all counted from 0.
 * @typedef {{ files: string[], lines: [column: number, file: number, line: number][][] }} Origins
 */

export const BUNDLE_FILE = "bundle.js";

const MAX_FRAMES = 20;

/**
 * @param {string} stack As SpiderMonkey writes it: `name@file:line:column` on each line.
 * @param {Origins} origins
 */
export function ownFrames(stack, { files, lines }) {
  return stack.split("\n", MAX_FRAMES).flatMap((frame) => {
    const at = frame.lastIndexOf("@");
    const [file, line, column] = frame.slice(at + 1).split(":");
    if (file !== BUNDLE_FILE) return [];
    const origin = lines.at(Number(line) - 1)?.findLast(([first]) => first < Number(column));
    if (origin === undefined) return [];
    const [name, place] = [functionName(frame.slice(0, at)), `${files[origin[1]]}:${origin[2] + 1}`];
    return name === "" ? `at ${place}` : `at ${name} (${place})`;
  });
}

/**
 * The engine calls a nameless function after those around it, as in `outer/inner/<`. `load` is the bundle itself.
 * @param {string} path
 */
function functionName(path) {
  const name = path.slice(path.lastIndexOf("/") + 1).replaceAll("<", "");
  return path === "load" ? "" : name;
}
