// Signoff for the Vercel AI SDK. A call that waits for people ends the run with an approval request.
import {
  asSchema,
  jsonSchema,
  type ModelMessage,
  type Tool,
  type ToolExecutionOptions,
  type ToolSet,
} from "ai";
import { isObject } from "../json.js";
import { Deadline } from "../time.js";
import type { JsonObject } from "../views.js";
import { earlierUses, pausedCalls, withApprovals } from "./ai-messages.js";
import { REPLY, REPLY_HELP, REPLY_SCHEMA } from "./replying.js";
import {
  type AdapterOptions,
  checkConversation,
  type GatedTool,
  type ReleaseOptions,
  type ToolCall,
  ToolCalls,
} from "./tool-calls.js";

export interface GateToolsOptions extends AdapterOptions {
  /** The conversation's id. It must be the same on resuming. */
  conversation: string;
  /** A person in the directory. */
  on_behalf_of?: string;
}

export interface GatedTools {
  /** Pass these to the SDK. They include `signoff_reply`. */
  tools: ToolSet;
  /** The messages with which to go on, or `undefined` while a paused call still waits. It runs no tool. */
  release: (messages: ModelMessage[], options?: ReleaseOptions) => Promise<ModelMessage[] | undefined>;
}

type Execution = ToolExecutionOptions<unknown>;
type Placed = Pick<Execution, "toolCallId" | "messages" | "abortSignal">;

/** Make every tool that isn't in `safe` run only with Signoff's permit. */
export function gateTools(tools: ToolSet, options: GateToolsOptions): GatedTools {
  const calls = new ToolCalls(options);
  const conversation = checkConversation(options.conversation);
  const gated = Object.entries<Tool>(tools).filter(([name]) => !calls.isSafe(name));
  if (REPLY in tools) throw new TypeError(`Signoff adds a tool named "${REPLY}"; rename your own.`);
  for (const [name, tool] of gated) checkGateable(name, tool);

  function callOf(tool: string, input: unknown, { toolCallId, messages, abortSignal }: Placed): ToolCall {
    const before = pausedCall(toolCallId, messages)?.before ?? messages;
    const place = ["ai", toolCallId, earlierUses(toolCallId, before)];
    const { on_behalf_of } = options;
    return { tool, sent: input as JsonObject, conversation, place, on_behalf_of, signal: abortSignal };
  }

  function wrap(name: string, tool: Tool): Tool {
    const needsApproval = async (input: unknown, placed: Placed) => {
      if (!isObject(input)) return false;
      const call = callOf(name, input, placed);
      if (!pausedCall(placed.toolCallId, placed.messages)) return calls.mustPause(call);
      // On resuming, only this can still end the run in an outage. An error of `execute` would end the call.
      await calls.proposalOf(call);
      return true;
    };
    const execute = async (input: unknown, execution: Execution) => {
      if (!isObject(input)) throw new TypeError("The arguments must be a JSON object. Nothing ran.");
      const bound = await Promise.all(gated.map(([name, tool]) => bind(name, tool, execution)));
      return (await calls.answer(callOf(name, input, execution), bound)).text;
    };
    // The model gets Signoff's text, to which the tool's own output settings don't apply.
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- `toolApproval` would be a second option to forget.
    return { ...tool, outputSchema: undefined, toModelOutput: undefined, needsApproval, execute };
  }

  async function release(messages: ModelMessage[], { timeoutMs = 0, signal }: ReleaseOptions = {}) {
    const deadline = new Deadline(timeoutMs);
    const ours = pausedCalls(messages).filter(
      ({ call, hasResponse }) => !hasResponse && Object.hasOwn(wrapped, call.toolName),
    );
    const waiting = await Promise.all(
      ours.map(({ call: { toolName, input, toolCallId } }) =>
        calls.stillWaits(callOf(toolName, input, { toolCallId, messages, abortSignal: signal }), deadline),
      ),
    );
    // The SDK goes on only once every call of the step has a response. That response only lets it ask for a permit.
    return waiting.includes(true) ? undefined : withApprovals(messages, ours);
  }

  const reply: [string, Tool] = [REPLY, { description: REPLY_HELP, inputSchema: jsonSchema(REPLY_SCHEMA) }];
  const wrapped = Object.fromEntries([...gated, reply].map(([name, tool]) => [name, wrap(name, tool)]));
  return { tools: { ...tools, ...wrapped }, release };
}

function pausedCall(toolCallId: string, messages: ModelMessage[]) {
  return pausedCalls(messages).find(({ call }) => call.toolCallId === toolCallId);
}

function checkGateable(name: string, tool: Tool): void {
  if (tool.type !== "provider" && tool.execute) return;
  const why = tool.type === "provider" ? "its provider defines it" : "it has no `execute`";
  throw new TypeError(`Signoff can't gate "${name}": ${why}. To let it run ungated, name it in \`safe\`.`);
}

async function bind(name: string, tool: Tool, execution: Execution): Promise<GatedTool> {
  const schema = asSchema(tool.inputSchema);
  return {
    name,
    schema: await schema.jsonSchema,
    async validate(args) {
      const result = (await schema.validate?.(args)) ?? { success: true, value: args };
      if (!result.success) throw result.error;
      return result.value as unknown;
    },
    async run(input) {
      return finalOutput(await tool.execute?.(input, execution));
    },
  };
}

/** A tool that streams has run only once its last output is read. */
async function finalOutput(output: unknown): Promise<unknown> {
  if (typeof output !== "object" || output === null || !(Symbol.asyncIterator in output)) return output;
  let last: unknown;
  for await (const item of output as AsyncIterable<unknown>) last = item;
  return last;
}
