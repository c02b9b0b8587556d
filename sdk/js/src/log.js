import { explain, show } from "./errors.js";
import { host } from "./host.js";

/** @import * as api from "../types/index.js" */

/** @type {(level: api.Level) => (...parts: unknown[]) => void} */
const logAt =
  (level) =>
  (...parts) => {
    host.log(level, parts.map((part) => (part instanceof Error ? explain(part) : show(part))).join(" "));
  };

/** @type {typeof api.log} */
export const log = { debug: logAt("debug"), info: logAt("info"), warn: logAt("warn"), error: logAt("error") };
