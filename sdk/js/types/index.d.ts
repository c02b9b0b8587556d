/** What a plugin's module exports as its default. */
export type Plugin<Config = unknown> = RecordHandler | Handlers | Configurable<Config>;

/** Handles one record. Throwing takes back its outputs and state writes, and rejects it. It must not be async. */
export type RecordHandler = (record: KafkaRecord, out: Output) => void;

export interface Configurable<Config = unknown> {
  /** Gets `[pipeline.plugin.config]`, unchecked, once on each instance. Throwing stops the sidecar at start-up. */
  setup(config: Config): RecordHandler | Handlers;
}

/** Has either `record` or `batch`. */
export interface Handlers {
  record?: RecordHandler;
  /** Throwing fails the whole call. To reject single records, use `batch.each`. */
  batch?(batch: Batch, out: Output): void;
  /** Whether the plugin uses `out.state`. */
  state?: boolean;
  /** How often `tick` is called for each partition. */
  tickIntervalMs?: number;
  tick?(topic: string, partition: number, nowMs: number, out: Output): void;
}

/** Consecutive records of one partition, never none. Where a batch begins and ends is up to the host. */
export interface Batch extends Iterable<KafkaRecord> {
  readonly topic: string;
  readonly partition: number;
  readonly length: number;
  /** Runs a per-record handler over the batch, once. What is emitted outside it belongs to the batch as a whole. */
  each(out: Output, handle: RecordHandler): void;
}

/** One input record. Its fields are decoded on each use, and its bytes are views of the batch. */
export interface KafkaRecord {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
  /** Milliseconds since 1970. */
  readonly timestamp: number | null;
  readonly key: Uint8Array | null;
  /** Null is a tombstone, which differs from an empty value. */
  readonly value: Uint8Array | null;
  /** In order. Names may repeat. */
  readonly headers: Header[];
  /** The value as text. Rejects a tombstone, or bytes that are not UTF-8. */
  text(): string;
  /** The value, parsed by `JSON.parse`. Rejects what is not JSON. */
  json(): unknown;
}

export type Header = [name: string, value: Uint8Array | null];

/** Bytes, or text that is written as UTF-8. */
export type Bytes = Uint8Array | string;

/** Pairs, in which names may repeat, or an object. */
export type HeadersInput = Iterable<readonly [name: Bytes, value: Bytes | null]> | Record<string, Bytes | null>;

export interface EmitOptions {
  headers?: HeadersInput | undefined;
  /** A target that the pipeline's sink names. */
  target?: string | undefined;
}

/** Collects what a call emits. None of it reaches the sink unless the call returns. */
export interface Output {
  emit(key: Bytes | null, value: Bytes | null, options?: EmitOptions): void;
  /** Emits what `JSON.stringify` makes of the value. */
  emitJson(key: Bytes | null, value: unknown, options?: EmitOptions): void;
  /** Emits an input's key, value and headers unchanged. The headers in `options` follow the record's own. */
  forward(record: KafkaRecord, options?: EmitOptions): void;
  /** The partition's state, for a plugin that has `state: true`. */
  readonly state: State;
}

/** Reads see the call's own writes, which last only if the call returns. */
export interface State {
  get(key: Bytes): Uint8Array | null;
  /** Asks the host once. These keys are not fetched again during the call. */
  getMany(keys: Iterable<Bytes>): (Uint8Array | null)[];
  put(key: Bytes, value: Bytes, options?: { ttlMs?: number | undefined }): void;
  delete(key: Bytes): void;
  /** Up to `limit` entries whose key starts with `prefix` and sorts after `after`, in byte order. */
  scan(prefix: Bytes, options: { after?: Bytes | null | undefined; limit: number }): StateEntry[];
}

export type StateEntry = [key: Uint8Array, value: Uint8Array];

/** Throw it for a record that can never be handled. */
export class Reject extends Error {
  constructor(reason: string);
}

/** Throw it when nothing is wrong with the records: the call has no effect, and the batch is offered again. */
export class RetryLater extends Error {
  constructor(reason: string, options?: { afterMs?: number | undefined });
  readonly afterMs: number | undefined;
}

/** The host could not read the state. */
export class StateError extends Error {}

export type Level = "debug" | "info" | "warn" | "error";

/** Writes to the sidecar's log, as `console` does in a built plugin. */
export const log: Record<Level, (...parts: unknown[]) => void>;

export type Labels = Record<string, string>;

/** Gathered in the plugin, and reported once for each call. */
export const metrics: {
  /** Adds to a counter, by default 1. */
  count(name: string, amount?: number, labels?: Labels): void;
  /** Sets a gauge. */
  gauge(name: string, value: number, labels?: Labels): void;
  /** Adds a value to a histogram. */
  observe(name: string, value: number, labels?: Labels): void;
};
