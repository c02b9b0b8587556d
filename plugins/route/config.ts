// The shape of [pipeline.plugin.config]. An unknown key is an error, so that a typo cannot misroute records.

import { Reject } from "pillion-sdk";
import * as v from "valibot";

const name = v.pipe(v.string(), v.nonEmpty());
const scalar = v.union([v.string(), v.number(), v.boolean()]);

const condition = v.pipe(
  v.strictObject({
    field: name,
    equals: v.optional(scalar),
    one_of: v.optional(v.array(scalar)),
    starts_with: v.optional(v.string()),
    at_least: v.optional(v.number()),
    below: v.optional(v.number()),
    exists: v.optional(v.boolean()),
  }),
  v.check((fields) => Object.keys(fields).length > 1, "a condition needs a test, such as `equals`"),
);

const config = v.strictObject({
  rules: v.pipe(v.array(v.strictObject({ target: name, when: v.array(condition) })), v.nonEmpty()),
  unmatched: v.optional(v.picklist(["forward", "drop", "reject"]), "forward"),
});

export type Condition = v.InferOutput<typeof condition>;
export type Config = v.InferOutput<typeof config>;

export function parseConfig(input: unknown): Config {
  const parsed = v.safeParse(config, input);
  if (parsed.success) return parsed.output;
  throw new Reject(parsed.issues.map((issue) => `${v.getDotPath(issue) ?? "config"}: ${issue.message}`).join("; "));
}
