// The modules that exist only inside a built plugin.

declare module "pillion:plugin/log@1.0.0" {
  export function log(level: import("../../types/index.js").Level, message: string): void;
}

declare module "pillion:plugin/metrics@1.0.0" {
  export function report(samples: import("../../types/wit.js").Sample[]): void;
}

declare module "pillion:plugin/config@1.0.0" {
  export function json(): string;
}

declare module "pillion:plugin/state@1.0.0" {
  export const get: import("../../types/wit.js").Store["get"];
  export const scan: import("../../types/wit.js").Store["scan"];
}

/** Written by build/bundle.js. */
declare module "pillion:bundle" {
  /** Evaluates the project's modules afresh. */
  export function load(module: { exports: { default?: unknown } }, require: (name: string) => unknown): void;
  /** `Origins`, as JSON. */
  export const origins: string;
}
