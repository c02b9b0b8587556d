import type { Bytes, HeadersInput, Labels, Level, Plugin } from "./index.js";

/** A record, or only its value. A field that is left out is null. */
export type Input =
  Bytes | { key?: Bytes | null; value?: Bytes | null; headers?: HeadersInput; offset?: number; timestamp?: number };

/** By default, partition 0 of the topic `test`. */
export interface Place {
  topic?: string;
  partition?: number;
}

/** Bytes are shown as text when they are UTF-8. */
export interface Sent {
  /** The index of the input that it came from, or null for the batch as a whole. */
  source: number | null;
  target: string | null;
  key: Bytes | null;
  value: Bytes | null;
  headers: [name: string, value: Bytes | null][];
}

/** What a call did. */
export interface Outcome {
  sent: Sent[];
  /** The value of each of `sent`. */
  values: (Bytes | null)[];
  rejected: { source: number; reason: string }[];
}

export interface Measured {
  kind: "counter" | "gauge" | "histogram";
  name: string;
  labels: Labels;
  value: number;
}

/** One instance of a plugin, with state in memory. What would fail a call, or retry it, is thrown. */
export class Harness {
  constructor(plugin: Plugin<never>, config?: object);
  /** What was written through `log`, over all calls. */
  readonly logs: { level: Level; message: string }[];
  /** What was reported, over all calls. */
  readonly metrics: Measured[];
  /** Handles one batch. Offsets count on from the partition's last batch, and timestamps move its clock. */
  handle(inputs: readonly Input[], place?: Place): Outcome;
  /** Moves the clock by which the partition's state expires, and calls `tick`. */
  tick(nowMs: number, place?: Place): Outcome;
}

/** Runs a new instance over one batch. */
export function run(plugin: Plugin<never>, inputs: readonly Input[], config?: object): Outcome;
