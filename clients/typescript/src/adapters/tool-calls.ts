// What every adapter does with a model's tool call: key it, propose it, pause it, run it once and answer.
import { find, hasOutcome, isClaimable, propose, wait } from "../calls.js";
import { hasCode, NotDone, SignoffError } from "../errors.js";
import { type Gate, httpOf } from "../gate.js";
import type { Http } from "../http.js";
import { exact, fingerprint, same, validText } from "../json.js";
import { errorMessage, questionMessage, resultMessage } from "../model-messages.js";
import { awaitPolicy, MACHINE_MS, runToOutcome } from "../running.js";
import { Deadline } from "../time.js";
import type { JsonObject, Permit, Proposal } from "../views.js";
import { besides, checkFit, type Parameters, withoutDefaults } from "./arguments.js";
import { defaultsOf, firstRevision, readReply, REPLY, sendReply } from "./replying.js";

const OUTAGES = ["unavailable", "internal", "unexpected_response", "unauthenticated"];

export interface AdapterOptions {
  gate: Gate;
  /** The names of what runs ungated. */
  safe?: readonly string[];
  /** By tool, its action, where the names differ. */
  actions?: Readonly<Record<string, string>>;
  /** What approvers read as the reason. The frameworks don't show a tool what the model said. */
  reason?: (tool: string, args: JsonObject) => string;
}

export interface ReleaseOptions {
  /** How many milliseconds to wait for the decisions first. The default is 0; `Infinity` sets no limit. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Its tool, `sent`, conversation and place must be the same when the call is resumed. */
export interface ToolCall {
  tool: string;
  /** The arguments as the framework stores them. */
  sent: JsonObject;
  /** The arguments as the tool would get them, if they differ. These are proposed. */
  validated?: JsonObject;
  conversation: string;
  /** The adapter's name, and what locates the call in the conversation. */
  place: (string | number)[];
  on_behalf_of?: string | undefined;
  signal?: AbortSignal | undefined;
}

export interface GatedTool extends Parameters {
  name: string;
  run(input: JsonObject): Promise<unknown>;
}

export interface ToolAnswer {
  text: string;
  /** The call had paused, and now Signoff is down or holds it. The text would end it for good. */
  isStuck: boolean;
}

export function checkConversation(conversation: unknown): string {
  if (typeof conversation === "string" && conversation.trim()) return conversation;
  throw new TypeError("`conversation` must give the conversation's id as text.");
}

export class ToolCalls {
  readonly #options: AdapterOptions;
  readonly #http: Http;
  /** By key, the calls that didn't pause and have no answer yet, each with its refusal if it had one. */
  readonly #unpaused = new Map<string, SignoffError | undefined>();

  constructor(options: AdapterOptions) {
    const safe: unknown = options.safe ?? [];
    // In a string, `includes` would find every part of a name.
    if (!Array.isArray(safe)) throw new TypeError('`safe` is a list of names, such as ["get_order"].');
    const both = Object.keys(options.actions ?? {}).find((name) => safe.includes(name));
    if (both) throw new TypeError(`"${both}" is in both \`safe\` and \`actions\`.`);
    this.#options = options;
    this.#http = httpOf(options.gate);
  }

  isSafe(name: string): boolean {
    return this.#options.safe?.includes(name) ?? false;
  }

  actionOf(tool: string): string {
    const { actions = {} } = this.#options;
    return (Object.hasOwn(actions, tool) && actions[tool]) || tool;
  }

  /** Propose a new call, and say whether it must pause. This can't claim, since the tool runs later. */
  async mustPause(call: ToolCall): Promise<boolean> {
    const key = await this.#key(call).catch(() => undefined);
    if (key === undefined) return false; // `answer` meets the same refusal.
    const http = this.#http.until(call.signal);
    let first: Proposal | undefined;
    try {
      ({ first } = await this.#join(http, call, key));
      if (await waits(http, first.id, new Deadline(0))) return true;
      this.#unpaused.set(key, undefined);
    } catch (error) {
      if (!(error instanceof SignoffError)) throw error;
      if (first) return true; // It has a proposal, which `release` can read later.
      this.#unpaused.set(key, error);
    }
    return false;
  }

  /** The id of a paused call's proposal. It throws if Signoff is unreachable. */
  async proposalOf(call: ToolCall): Promise<string | undefined> {
    if (call.tool === REPLY) return String(call.sent.id);
    return (await find(this.#http.until(call.signal), await this.#key(call)))?.id;
  }

  /** Whether a paused call must stay paused. It must during an outage too. */
  async stillWaits(call: ToolCall, deadline: Deadline): Promise<boolean> {
    try {
      const id = await this.proposalOf(call);
      if (id !== undefined) return await waits(this.#http.until(call.signal), id, deadline);
    } catch (error) {
      if (hasCode(error, "unavailable", "internal", "rate_limited")) return true;
      throw error;
    }
    throw new SignoffError(
      "not_found",
      `Signoff has no proposal for the paused call of ${call.tool}. The gate's identity, \`conversation\`, ` +
        "`actions` and the call must be what they were when it paused.",
    );
  }

  /** Run the call's tool if Signoff gives a permit. `tools` are all that are gated, since a reply runs another. */
  async answer(call: ToolCall, tools: GatedTool[]): Promise<ToolAnswer> {
    const http = this.#http.until(call.signal);
    let wasPaused = false;
    try {
      const key = await this.#key(call);
      const refusal = this.#unpaused.get(key);
      wasPaused = !this.#unpaused.delete(key);
      if (refusal) throw refusal;
      const { first, note } = await this.#join(http, call, key);
      const body = await this.#body(http, call, first, tools);
      const result = await runToOutcome(http, first, body, { deadline: new Deadline(0), questions: true });
      const text = result.last.needs_reply ? questionMessage(result, REPLY) : resultMessage(result);
      return {
        text: `${text} ${note}`.trim(),
        isStuck: wasPaused && !result.ran && isClaimable(result.last),
      };
    } catch (error) {
      if (!(error instanceof SignoffError)) throw error;
      return { text: errorMessage(error), isStuck: wasPaused && hasCode(error, ...OUTAGES) };
    }
  }

  async #key({ tool, sent, conversation, place }: ToolCall): Promise<string> {
    return `call:${await fingerprint({ conversation, place, action: this.actionOf(tool), args: sent })}`;
  }

  /** Give the first revision of the call's proposal. It is safe to repeat. */
  async #join(http: Http, call: ToolCall, key: string): Promise<{ first: Proposal; note: string }> {
    if (call.tool !== REPLY) return { first: await this.#findOrPropose(http, call, key), note: "" };
    const reply = await readReply(http, call.sent, call.conversation);
    return { first: await firstRevision(http, reply.asked), note: await sendReply(http, reply, key) };
  }

  /** It looks first, because a repeated call may have another reason. */
  async #findOrPropose(http: Http, call: ToolCall, key: string): Promise<Proposal> {
    const found = await find(http, key);
    if (found) return found;
    const { tool, sent, validated: args = sent, conversation: reference, on_behalf_of } = call;
    const said = validText(this.#options.reason?.(tool, args).trim().slice(0, 4000) ?? "");
    const reason = said || `The model called ${tool}.`;
    try {
      return await propose(http, key, { action: this.actionOf(tool), args, reason, reference, on_behalf_of });
    } catch (error) {
      // Another process may have proposed it first.
      const raced = hasCode(error, "key_reused") && (await find(http, key));
      if (raced) return raced;
      throw error;
    }
  }

  async #body(
    http: Http,
    call: ToolCall,
    first: Proposal,
    tools: GatedTool[],
  ): Promise<(permit: Permit) => unknown> {
    const isReply = call.tool === REPLY;
    const fitting = tools.filter(({ name }) =>
      isReply ? this.actionOf(name) === first.action : name === call.tool,
    );
    const [tool] = fitting;
    if (!tool || fitting.length > 1) {
      return () => {
        throw new NotDone(
          `${fitting.length} tools of this agent have the action ${first.action}, so none could be chosen`,
        );
      };
    }
    const proposed = isReply ? undefined : (exact(call.validated ?? call.sent) as JsonObject);
    const defaults = proposed ? besides(first.args, proposed) : await defaultsOf(http, first, tool);
    return async (permit) => {
      const input = withoutDefaults(permit.args, defaults, tool);
      // What the framework has validated isn't validated again, so that no transform is applied twice.
      if (!same(input, proposed)) await checkFit(input, tool);
      return tool.run(input);
    };
  }
}

/** Whether the proposal waits for people, for an operator's pause to end, or for an effect that takes long. */
async function waits(http: Http, id: string, deadline: Deadline): Promise<boolean> {
  let last = await wait(http, id, { timeoutMs: deadline.leftMs, until: "approved", questions: true });
  last = await awaitPolicy(http, last);
  if (isClaimable(last)) {
    const { action, requester } = last;
    const { items } = await http.fetch("GET /v1/pauses");
    return items.some((it) => (it.action ?? action) === action && (it.requester ?? requester) === requester);
  }
  if (last.status === "approved" || last.status === "executing") {
    last = await wait(http, last.id, { timeoutMs: Math.max(deadline.leftMs, MACHINE_MS) });
  }
  return !(hasOutcome(last) || last.needs_reply);
}
