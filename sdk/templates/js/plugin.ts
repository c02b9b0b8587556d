import type { KafkaRecord, Output } from "pillion-sdk";

interface Order {
  amount: number;
}

export default function largeOrders(record: KafkaRecord, out: Output): void {
  const order = record.json() as Order;
  if (order.amount >= 1000) out.forward(record);
}
