// One agent's gated tools. `needsApproval` asks Signoff whether to pause; only a permit runs a tool's function.
import {
  type Agent,
  type FunctionTool,
  type RunContext,
  runToolInputGuardrails,
  runToolOutputGuardrails,
  tool as sdkTool,
  UserError,
} from "@openai/agents";
import { describe, invalid, SignoffError } from "../errors.js";
import { httpOf } from "../gate.js";
import { isObject, parse } from "../json.js";
import { errorMessage } from "../model-messages.js";
import type { JsonObject } from "../views.js";
import { knownTo } from "./arguments.js";
import { ANY_OBJECT, bind, type Details } from "./openai-agents-tool.js";
import { readReply, REPLY, REPLY_HELP, REPLY_SCHEMA } from "./replying.js";
import { type AdapterOptions, checkConversation, type ToolCall, ToolCalls } from "./tool-calls.js";

export interface GatingOptions<Context> extends AdapterOptions {
  /** The conversation's id, or a function of the run's context that gives it. It must be the same on resuming. */
  conversation: string | ((context: RunContext<Context>) => string);
  /** A person in the directory, or a function of the run's context that gives one. */
  on_behalf_of?: string | ((context: RunContext<Context>) => string | undefined);
}

const replyTool = {
  ...sdkTool({
    name: REPLY,
    description: REPLY_HELP,
    parameters: ANY_OBJECT,
    strict: false,
    execute: () => "",
  }),
  parameters: REPLY_SCHEMA,
} as unknown as FunctionTool;

export class Gating {
  readonly calls: ToolCalls;
  readonly #agent: Agent;
  readonly #options: GatingOptions<unknown>;
  readonly #keptPaused = new WeakMap<RunContext, Set<string>>();

  constructor(agent: Agent, options: GatingOptions<unknown>) {
    if (typeof options.conversation !== "function") checkConversation(options.conversation);
    this.calls = new ToolCalls(options);
    this.#agent = agent;
    this.#options = options;
  }

  /** The agent's own tools that aren't safe. */
  get tools(): FunctionTool[] {
    return this.#agent.tools.filter(
      (it) => it.type === "function" && !this.calls.isSafe(it.name),
    ) as FunctionTool[];
  }

  wrap(tool: FunctionTool = replyTool): FunctionTool {
    return {
      ...tool,
      // These settings apply to the tool's function, not to the wait for Signoff or to its text.
      timeoutMs: undefined,
      outputSchema: undefined,
      errorFunction: undefined,
      needsApproval: (context, sent: unknown, callId = "") => this.#mustPause(tool, context, sent, callId),
      invoke: (context, input, details) => this.#invoke(tool, context, parse(input), details),
    };
  }

  /** On resuming, the SDK asks again about a paused call. An outage would then end it, as it ends a new one. */
  keepPaused(context: RunContext, callId: string): void {
    this.#keptPaused.set(context, (this.#keptPaused.get(context) ?? new Set<string>()).add(callId));
  }

  callOf(tool: string, context: RunContext, sent: JsonObject, callId: string): ToolCall {
    const { conversation, on_behalf_of: person } = this.#options;
    return {
      tool,
      sent,
      conversation: checkConversation(
        typeof conversation === "function" ? conversation(context) : conversation,
      ),
      place: ["openai-agents-js", this.#agent.name, callId],
      on_behalf_of: typeof person === "function" ? person(context) : person,
    };
  }

  async #mustPause(tool: FunctionTool, context: RunContext, sent: unknown, callId: string): Promise<boolean> {
    if (this.#keptPaused.get(context)?.has(callId)) return true;
    try {
      const { call } = await this.#checked(tool, context, sent, callId);
      // Guardrails come before the proposal, because Signoff may run an allowed action at once.
      // If one objects, the SDK is about to run it again, and to act on what it says.
      return (
        (await this.#passesGuardrails(tool, context, call.sent, callId)) && (await this.calls.mustPause(call))
      );
    } catch (error) {
      if (error instanceof SignoffError) return false; // `invoke` tells the model.
      throw error;
    }
  }

  async #invoke(tool: FunctionTool, context: RunContext, sent: unknown, details: Details): Promise<unknown> {
    const toolCall = details?.toolCall;
    if (!toolCall) throw new UserError("A gated tool can be called only by a run.");
    const checked = await this.#checked(tool, context, sent, toolCall.callId).catch((error: unknown) => {
      // A reply's call may have paused, so an outage must not end it.
      if (error instanceof SignoffError && error.code !== "unavailable") return errorMessage(error);
      throw error;
    });
    if (typeof checked === "string") return checked;
    const bound = this.tools.map((it) => bind(it, context, details));
    const { text, isStuck } = await this.calls.answer({ ...checked.call, signal: details.signal }, bound);
    if (isStuck)
      throw new UserError(
        `The paused call "${toolCall.callId}" can't go on now; run its state again. ${text}`,
      );
    const guardrails = checked.repliedFor.flatMap((it) => it.outputGuardrails ?? []);
    return runToolOutputGuardrails({ guardrails, context, agent: this.#agent, toolCall, toolOutput: text });
  }

  /** The SDK runs only the guardrails of the tool that was called, and a reply stands for other tools. */
  async #checked(
    tool: FunctionTool,
    context: RunContext,
    sent: unknown,
    callId: string,
  ): Promise<{ call: ToolCall; repliedFor: FunctionTool[] }> {
    if (!isObject(sent)) throw invalid("args", "must be a JSON object");
    const call = this.callOf(tool.name, context, sent, callId);
    if (tool.name !== REPLY) {
      const validated = await bind(tool, context).validate(sent).catch(refuseArguments);
      return { call: { ...call, validated: validated as JsonObject }, repliedFor: [] };
    }
    const { asked, args } = await readReply(httpOf(this.#options.gate), sent, call.conversation);
    const repliedFor = this.tools.filter((it) => this.calls.actionOf(it.name) === asked.action);
    for (const first of repliedFor) {
      if (args && !(await this.#passesGuardrails(first, context, knownTo(first.parameters, args), callId))) {
        throw invalid("arguments", "did not pass the tool's guardrails, so your reply was not sent");
      }
    }
    return { call, repliedFor };
  }

  async #passesGuardrails(
    { name, inputGuardrails = [] }: FunctionTool,
    context: RunContext,
    args: JsonObject,
    callId: string,
  ): Promise<boolean> {
    const toolCall = { type: "function_call" as const, name, callId, arguments: JSON.stringify(args) };
    const verdict = await runToolInputGuardrails({
      guardrails: inputGuardrails,
      context,
      agent: this.#agent,
      toolCall,
    });
    return verdict.type === "allow";
  }
}

function refuseArguments(error: unknown): never {
  const cause = error instanceof Error && "originalError" in error ? error.originalError : undefined;
  throw invalid("args", describe(cause ?? error));
}
