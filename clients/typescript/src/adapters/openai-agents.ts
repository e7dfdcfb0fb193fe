// Signoff for OpenAI Agents JS: an agent that gates its tools, and the release of its paused calls.
import {
  Agent,
  type AgentOptions,
  type AgentOutputType,
  type FunctionTool,
  type RunContext,
  type RunState,
  type RunToolApprovalItem,
  type TextOutput,
  type Tool,
  UserError,
} from "@openai/agents";
import { isObject, parse } from "../json.js";
import { Deadline } from "../time.js";
import { Gating, type GatingOptions } from "./openai-agents-gating.js";
import { isGateable } from "./openai-agents-tool.js";
import { REPLY } from "./replying.js";
import type { ReleaseOptions } from "./tool-calls.js";

export { tool } from "./openai-agents-tool.js";

export type SignoffAgentOptions<
  Context = unknown,
  Output extends AgentOutputType = TextOutput,
> = AgentOptions<Context, Output> & GatingOptions<Context>;

const gatings = new WeakMap<object, Gating>();

/** An `Agent` whose tools run only with Signoff's permit, unless they are named in `safe`. */
export class SignoffAgent<Context = unknown, Output extends AgentOutputType = TextOutput> extends Agent<
  Context,
  Output
> {
  readonly #options: GatingOptions<Context>;
  readonly #gating: Gating;

  constructor(options: SignoffAgentOptions<Context, Output>) {
    super(options);
    const { gate, conversation, on_behalf_of, safe, actions, reason } = options;
    this.#options = { gate, conversation, on_behalf_of, safe, actions, reason };
    this.#gating = new Gating(this as unknown as Agent, this.#options as GatingOptions<unknown>);
    gatings.set(this, this.#gating);
    this.#check();
  }

  /** The SDK's own `clone` would give an ungated `Agent`. */
  override clone(options: Partial<SignoffAgentOptions<Context, Output>>): SignoffAgent<Context, Output> {
    const plain: AgentOptions<Context, Output> = super.clone(options);
    return new SignoffAgent<Context, Output>({ ...plain, ...this.#options, ...options });
  }

  /** The SDK asks at each turn and on resuming, so a tool that is added later is gated too. */
  override async getAllTools(
    ...given: Parameters<Agent<Context, Output>["getAllTools"]>
  ): Promise<Tool<Context>[]> {
    this.#check();
    const gated = new Set<unknown>(this.#gating.tools);
    const tools = await super.getAllTools(...given);
    return [
      ...tools.map((it) => (gated.has(it) ? this.#gating.wrap(it as FunctionTool) : it)),
      this.#gating.wrap(),
    ];
  }

  #check(): void {
    const { calls } = this.#gating;
    const refuse = (name: string, why: string) => {
      if (calls.isSafe(name)) return;
      throw new UserError(
        `Signoff can't gate "${name}": ${why}. To let it run ungated here, name it in \`safe\`.`,
      );
    };
    const names = [REPLY];
    for (const tool of this.tools) {
      if (tool.type !== "function") {
        refuse(tool.name, "only function tools can be gated");
        continue;
      }
      if (names.includes(tool.name)) throw new UserError(`Two tools are named "${tool.name}"; rename one.`);
      names.push(tool.name);
      if (!isGateable(tool as FunctionTool))
        refuse(tool.name, "it wasn't made with `tool` from signoff-client/openai-agents");
    }
    for (const server of this.mcpServers)
      refuse(server.name, "it is an MCP server. Put `signoff mcp` in front of it");
    for (const handoff of this.handoffs) {
      const target = "agent" in handoff ? handoff.agent : handoff;
      if (!gatings.has(target)) refuse(target.name, "the target of a handoff must be a SignoffAgent");
    }
  }
}

/**
 * Release each paused call that no longer waits, whether approved or not, and return `state`, to be run.
 *
 * It runs no tool. Its approval in the state only lets the call ask for Signoff's permit.
 */
export async function release<
  State extends Pick<RunState<unknown, Agent>, "getInterruptions" | "approve" | "_context">,
>(state: State, { timeoutMs = 0, signal }: ReleaseOptions = {}): Promise<State> {
  const [items, deadline] = [state.getInterruptions(), new Deadline(timeoutMs)];
  const answers = await Promise.all(items.map((item) => mayResume(item, state._context, deadline, signal)));
  for (const [index, item] of items.entries()) if (answers[index]) state.approve(item);
  return state;
}

async function mayResume(
  { agent, rawItem }: RunToolApprovalItem,
  context: RunContext,
  deadline: Deadline,
  signal?: AbortSignal,
): Promise<boolean> {
  const gating = gatings.get(agent);
  // A safe tool may have its own approval, which the caller must give.
  if (!gating || rawItem.type !== "function_call") return false;
  if (rawItem.name !== REPLY && !gating.tools.some(({ name }) => name === rawItem.name)) return false;
  const sent = parse(rawItem.arguments);
  if (!isObject(sent)) return true; // The SDK pauses such a call without asking, and it can only be refused.
  const call = gating.callOf(rawItem.name, context, sent, rawItem.callId);
  const waits = await gating.calls.stillWaits({ ...call, signal }, deadline);
  if (waits) gating.keepPaused(context, rawItem.callId);
  return !waits;
}
