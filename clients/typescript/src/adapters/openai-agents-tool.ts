// Function tools that Signoff can gate.
//
// A tool of the SDK hides its parser, and turns its function's error into text that would pass for a result.
// So Signoff keeps the tool's definition, and makes from it one tool that only parses and one that only runs.
import { type FunctionTool, type RunContext, tool as sdkTool } from "@openai/agents";
import type { JsonObject } from "../views.js";
import type { GatedTool } from "./tool-calls.js";

export type Details = Parameters<FunctionTool["invoke"]>[2];

interface Definition {
  parameters: never;
  strict?: true;
  timeoutMs?: number;
  execute: (input: unknown, context?: RunContext, details?: Details) => unknown;
}

export const ANY_OBJECT = {
  type: "object" as const,
  properties: {},
  required: [],
  additionalProperties: true as const,
};

// The SDK copies tools, and a copy keeps `invoke`.
const definitions = new WeakMap<object, Definition>();

/** The SDK's `tool`, with the same options. A `SignoffAgent` can gate only the tools that this has made. */
export const tool: typeof sdkTool = (options) => {
  const made = sdkTool(options);
  definitions.set(made.invoke, options as unknown as Definition);
  return made as never;
};

export function isGateable({ invoke }: FunctionTool): boolean {
  return definitions.has(invoke);
}

export function bind(
  { name, parameters: schema, invoke }: FunctionTool,
  context: RunContext,
  details?: Details,
): GatedTool {
  const definition = definitions.get(invoke);
  if (!definition) throw new TypeError(`"${name}" was not made with Signoff's \`tool\`.`);
  const { parameters, strict, timeoutMs, execute } = definition;
  const common = { name, description: "", errorFunction: null };
  return {
    name,
    schema,
    async validate(args) {
      const parser = sdkTool({ ...common, parameters, strict, execute: (input: unknown) => input });
      return parser.invoke(context, JSON.stringify(args));
    },
    async run(input: JsonObject) {
      const runner = sdkTool({
        ...common,
        parameters: ANY_OBJECT,
        strict: false,
        timeoutMs,
        timeoutBehavior: "raise_exception",
        execute: (_input, _context, timed) => execute(input, context, { ...details, signal: timed?.signal }),
      });
      return runner.invoke(context, "{}", { signal: details?.signal });
    },
  };
}
