// Sends each record to the target of the first rule that its JSON value meets.

import { Reject } from "pillion-sdk";
import type { Plugin } from "pillion-sdk";

import { parseConfig } from "./config.js";
import type { Condition } from "./config.js";

export default {
  setup(input) {
    const config = parseConfig(input);
    const rules = config.rules.map(({ target, when }) => ({ target, conditions: when.map(compile) }));

    return (record, out) => {
      const content = record.value === null ? null : record.json();
      const rule = rules.find(({ conditions }) => conditions.every((holds) => holds(content)));
      if (rule) out.forward(record, { target: rule.target });
      else if (config.unmatched === "forward") out.forward(record);
      else if (config.unmatched === "reject") throw new Reject("no rule matches the record");
    };
  },
} satisfies Plugin;

function compile({ field, equals, one_of, starts_with, at_least, below, exists }: Condition) {
  const path = field.split(".");
  return (content: unknown): boolean => {
    const value = path.reduce(child, content);
    return (
      (equals === undefined || value === equals) &&
      (one_of === undefined || one_of.some((choice) => choice === value)) &&
      (starts_with === undefined || (typeof value === "string" && value.startsWith(starts_with))) &&
      (at_least === undefined || (typeof value === "number" && value >= at_least)) &&
      (below === undefined || (typeof value === "number" && value < below)) &&
      (exists === undefined || exists === (value !== undefined && value !== null))
    );
  };
}

function child(parent: unknown, name: string): unknown {
  const has = typeof parent === "object" && parent !== null && Object.hasOwn(parent, name);
  return has ? (parent as Record<string, unknown>)[name] : undefined;
}
