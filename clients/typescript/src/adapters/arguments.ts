// Convert approved arguments to a tool's input. A tool runs only if it gets exactly what was approved.
import { describe, NotDone } from "../errors.js";
import { exact, same } from "../json.js";
import type { JsonObject } from "../views.js";

/** What a tool takes. */
export interface Parameters {
  schema: { properties?: object; additionalProperties?: unknown };
  /** The framework's own validation: it gives what the tool would get, or throws. */
  validate(args: JsonObject): Promise<unknown>;
}

/** The arguments for which the schema has a parameter. */
export function knownTo({ properties }: Parameters["schema"], args: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(args).filter(([name]) => Object.hasOwn(properties ?? args, name)));
}

/** Drop the defaults that only the action has, unless a person has changed them. */
export function withoutDefaults(
  approved: JsonObject,
  defaults: JsonObject,
  { schema }: Parameters,
): JsonObject {
  const known = knownTo(schema, approved);
  const isKept = (name: string, value: unknown) => Object.hasOwn(known, name) || !same(value, defaults[name]);
  return Object.fromEntries(Object.entries(approved).filter(([name, value]) => isKept(name, value)));
}

/** The entries of `args` whose names `others` lacks. */
export function besides(args: JsonObject, others: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(args).filter(([name]) => !Object.hasOwn(others, name)));
}

/** Validate arguments that the framework hasn't seen, and refuse them if validation changes anything. */
export async function checkFit(args: JsonObject, parameters: Parameters): Promise<void> {
  const [unknown] = Object.keys(besides(args, knownTo(parameters.schema, args)));
  if (unknown && !parameters.schema.additionalProperties)
    throw cannotTake(`it has no parameter '${unknown}'`);
  let got: JsonObject;
  try {
    got = exact(await parameters.validate(structuredClone(args))) as JsonObject;
  } catch (error) {
    throw cannotTake(describe(error));
  }
  const changed = Object.keys({ ...args, ...got }).find((name) => !same(got[name], args[name]));
  if (changed !== undefined) throw cannotTake(`its validation changes '${changed}'`);
}

function cannotTake(why: string): NotDone {
  return new NotDone(`the tool can't take the approved arguments: ${why}`);
}
