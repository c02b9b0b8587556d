// The types of plugin.wit, as componentize-js presents them.

export interface Blobs {
  ends: Uint8Array;
  data: Uint8Array;
}

export interface Batch {
  topic: string;
  partition: number;
  offsets: Uint8Array;
  timestamps: Uint8Array;
  records: Blobs;
}

export interface StateWrites {
  entries: Blobs;
  lifetimes: Uint8Array;
}

export interface Effects {
  records: Blobs;
  sources: Uint8Array;
  targets: Uint8Array;
  targetNames: string[];
  rejections: { source: number; reason: string }[];
  state: StateWrites;
}

export type Failure =
  { tag: "retry-later"; val: { reason: string; afterMs: number | undefined } } | { tag: "failed"; val: string };

export interface Needs {
  state: boolean;
  tickIntervalMs: number | undefined;
}

export interface Sample {
  name: string;
  kind: "counter" | "gauge" | "histogram";
  labels: [string, string][];
  value: number;
}

export interface Store {
  get: (keys: Blobs) => Blobs;
  scan: (prefix: Uint8Array, after: Uint8Array | undefined, limit: number) => Blobs;
}

export type Result<T, E> = { tag: "ok"; val: T } | { tag: "err"; val: E };
