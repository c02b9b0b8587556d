// The filter on KafkaJS, at least once. Arguments: brokers, group, input topic, output topic.

import { setTimeout as sleep } from "node:timers/promises";

import kafkajs from "kafkajs";

const COMMIT_INTERVAL_MS = 500;
const MAX_SENDS_IN_FLIGHT = 24;

const [brokers, groupId, input, output] = process.argv.slice(2);
const kafka = new kafkajs.Kafka({ brokers: brokers.split(","), logLevel: kafkajs.logLevel.WARN });
const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
const consumer = kafka.consumer({ groupId, maxWaitTimeInMs: 500 });

/** @type {Promise<unknown>[]} The latest sends. Earlier ones are acknowledged, and a failed one ends the process. */
const sends = [];
/** @type {Map<number, string>} The last offset that each partition has handled since the last commit. */
const handled = new Map();

/**
 * The output for a paid order, or null for another. Throws for what is not an order.
 * @param {Buffer | null} value
 */
function paid(value) {
  const { id, status, amount } = /** @type {Record<string, unknown>} */ (JSON.parse(value?.toString() ?? ""));
  if ((typeof id !== "number" && typeof id !== "string") || typeof status !== "string" || typeof amount !== "number") {
    throw new TypeError("a field is missing, or has a wrong type");
  }
  return status === "paid" ? JSON.stringify({ id, amount }) : null;
}

/** @param {import("kafkajs").EachBatchPayload} payload */
async function eachBatch({ batch }) {
  const messages = [];
  for (const { key, value, timestamp, offset } of batch.messages) {
    try {
      const result = paid(value);
      if (result !== null) messages.push({ key, value: result, timestamp });
    } catch (error) {
      console.error(`not an order at offset ${offset}: ${String(error)}`);
    }
  }
  // Not awaited here, so that the next fetch overlaps the broker's answer.
  if (messages.length > 0) sends.push(producer.send({ topic: output, messages }));
  handled.set(batch.partition, batch.lastOffset());
  if (sends.length > MAX_SENDS_IN_FLIGHT) {
    await sends[0];
    void sends.shift();
  }
}

async function commit() {
  const offsets = [...handled].map(([partition, last]) => ({
    topic: input,
    partition,
    offset: `${BigInt(last) + 1n}`,
  }));
  handled.clear();
  await Promise.all(sends);
  if (offsets.length > 0) await consumer.commitOffsets(offsets);
}

await Promise.all([producer.connect(), consumer.connect()]);
await consumer.subscribe({ topic: input, fromBeginning: true });
await consumer.run({ autoCommit: false, eachBatch });
for (;;) {
  await sleep(COMMIT_INTERVAL_MS);
  await commit();
}
