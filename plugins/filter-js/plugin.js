// Emits {"id":..,"amount":..} for each paid order, under the order's key.

import { Reject } from "pillion-sdk";

/** @type {import("pillion-sdk").RecordHandler} */
export default function filter(record, out) {
  const { id, status, amount } = /** @type {Record<string, unknown> | null} */ (record.json()) ?? {};
  if ((typeof id !== "number" && typeof id !== "string") || typeof status !== "string" || typeof amount !== "number") {
    throw new Reject("an order is an object with a number or string `id`, a string `status` and a number `amount`");
  }
  if (status === "paid") out.emitJson(record.key, { id, amount });
}
