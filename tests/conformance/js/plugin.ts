// The conformance plugin, which ../README.md describes.

import { log, metrics, Reject, RetryLater } from "pillion-sdk";
import type { Batch, Handlers, KafkaRecord, Output, Plugin } from "pillion-sdk";

interface Config {
  refuse?: string;
  greeting?: string;
  mode?: string;
}

const decoder = new TextDecoder();

export default {
  setup({ refuse, greeting, mode }): Handlers {
    if (refuse !== undefined) throw new Reject(refuse);
    const needs = { state: true, tickIntervalMs: 1000, tick };
    if (mode === "batch") return { ...needs, batch: count };
    if (mode === "skim") return { ...needs, record: skim };
    return {
      ...needs,
      record(record, out) {
        const commands = record.headers.filter(([name]) => name === "do");
        if (commands.length === 0) out.forward(record);
        for (const [, command] of commands) obey(decoder.decode(command ?? undefined), record, out, greeting);
      },
    };
  },
} satisfies Plugin<Config>;

function count(batch: Batch, out: Output): void {
  out.emit(null, String(batch.length));
}

function skim(record: KafkaRecord, out: Output): void {
  record.text();
  if (record.offset % 4 === 0) out.emit(record.key, '{"id":1234567,"amount":1234.56}');
}

function tick(_topic: string, _partition: number, _nowMs: number, out: Output): void {
  for (const [key, value] of out.state.scan("due:", { limit: 100 })) {
    out.emit(key, value);
    out.state.delete(key);
  }
}

function obey(command: string, record: KafkaRecord, out: Output, greeting: string | undefined): void {
  const [verb, argument] = command.split(" ") as [string, string?];
  const number = argument === undefined ? undefined : Number(argument);
  const { key, value } = record;
  switch (verb) {
    case "forward":
      return out.forward(record);
    case "drop":
      return;
    case "copy":
      return out.emit(key, value, { headers: record.headers });
    case "stamp":
      return out.forward(record, { headers: { by: "sdk" }, target: "audit" });
    case "describe":
      return out.emit(null, describe(record));
    case "text":
      return out.emit(key, `${record.text()}é`);
    case "json":
      return out.emitJson(key, [(record.json() as { n?: unknown }).n]);
    case "fan":
      for (let i = 0; i < (number ?? 0); i++) out.emit(String(i), value, { target: i % 2 === 1 ? "odd" : undefined });
      return;
    case "reject":
      throw new Reject(record.text());
    case "retry":
      throw new RetryLater("busy", { afterMs: 1500 });
    case "crash":
      return explode(record.text());
    case "config":
      return out.emit(null, greeting ?? null);
    case "log":
      for (const write of [log.debug, log.info, log.warn, log.error]) write(record.text());
      return;
    case "print":
      return console.log(record.text());
    case "measure":
      metrics.count("seen", 2, { kind: "a" });
      metrics.gauge("depth", 7);
      return metrics.observe("size", 1.5);
    default:
      return obeyOnState(verb, number, record, out);
  }
}

function obeyOnState(verb: string, number: number | undefined, record: KafkaRecord, out: Output): void {
  const [key, { state }] = [record.key ?? "", out];
  switch (verb) {
    case "put":
      return state.put(key, record.value ?? "", { ttlMs: number });
    case "delete":
      return state.delete(key);
    case "get":
      return out.emit(record.key, state.get(key));
    case "get-many": {
      const keys = record.text().split(",");
      return state.getMany(keys).forEach((value, index) => out.emit(keys[index], value));
    }
    case "scan":
      return state.scan(key, { after: record.value, limit: number ?? 0 }).forEach((entry) => out.emit(...entry));
    default:
      throw new Reject(`unknown command: ${verb}`);
  }
}

function describe({ topic, partition, offset, timestamp, key, value, headers }: KafkaRecord): string {
  const facts = [topic, partition, offset, timestamp, key?.length, value?.length, headers.length];
  return facts.map((fact) => fact ?? "null").join(" ");
}

function explode(message: string): never {
  throw new Error(message);
}
