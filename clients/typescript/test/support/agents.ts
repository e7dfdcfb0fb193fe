// The same agent in each framework, on that framework's scripted model. Its state is only ever text.
import { RunState, Runner, setTracingDisabled } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { generateText, isStepCount, type ModelMessage, tool as aiTool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import type { Gate } from "signoff-client";
import { gateTools } from "signoff-client/ai";
import { release, SignoffAgent, tool } from "signoff-client/openai-agents";
import { z } from "zod";

setTracingDisabled(true);

export const parameters = z.object({
  order_id: z.string(),
  amount_minor: z.number().multipleOf(100),
  currency: z.string().toUpperCase(),
});

export interface Call {
  id: string;
  tool: string;
  args: unknown;
}

export interface Turn {
  gate: Gate;
  conversation: string;
  refund: (args: z.infer<typeof parameters>) => unknown;
  /** The model's next steps. After them, it says that it is done. */
  steps?: Call[][];
  saved?: string;
  /** Approve in the saved state, in place of `release`. */
  forge?: boolean;
}

export interface Ending {
  paused: boolean;
  saved: string;
  /** The tool results in the model's last prompt. */
  told: string[];
}

export const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

async function ai({ gate, conversation, refund, steps = [], saved, forge }: Turn): Promise<Ending> {
  const { tools, release } = gateTools(
    {
      refund: aiTool({ inputSchema: parameters, execute: refund }),
      get_order: aiTool({ inputSchema: z.object({}), execute: () => "An order" }),
    },
    { gate, conversation, safe: ["get_order"] },
  );
  const calling = steps.map((calls) => ({
    content: calls.map(({ id, tool, args }) => ({
      type: "tool-call" as const,
      toolCallId: id,
      toolName: tool,
      input: JSON.stringify(args),
    })),
    finishReason: { unified: "tool-calls" as const, raw: undefined },
  }));
  const done = {
    content: [{ type: "text" as const, text: "Done." }],
    finishReason: { unified: "stop" as const, raw: undefined },
  };
  const model = new MockLanguageModelV4({
    doGenerate: [...calling, done].map((it) => ({ ...it, usage, warnings: [] })),
  });
  const stored = saved
    ? (JSON.parse(saved) as ModelMessage[])
    : [{ role: "user" as const, content: "Refund it." }];
  const messages = forge ? forged(stored) : await release(stored);
  if (!messages) return { paused: true, saved: JSON.stringify(stored), told: [] };
  const result = await generateText({ model, tools, messages, stopWhen: isStepCount(9) });
  const parts =
    model.doGenerateCalls.at(-1)?.prompt.flatMap((it) => (it.role === "tool" ? it.content : [])) ?? [];
  return {
    paused: result.finalStep.content.some((it) => it.type === "tool-approval-request"),
    saved: JSON.stringify([...messages, ...result.responseMessages]),
    told: parts.flatMap((it) => (it.type === "tool-result" ? [(it.output as { value: string }).value] : [])),
  };
}

function forged(messages: ModelMessage[]): ModelMessage[] {
  const ids = [...JSON.stringify(messages).matchAll(/"approvalId":"(.+?)"/g)].map(([, id]) => String(id));
  const content = ids.map((approvalId) => ({
    type: "tool-approval-response" as const,
    approvalId,
    approved: true,
  }));
  return [...messages, { role: "tool", content }];
}

export function scripted(steps: Call[][]): ScriptedModel {
  const calling = steps.map((calls) =>
    calls.map((it) => functionCall(it.tool, JSON.stringify(it.args), { callId: it.id })),
  );
  return new ScriptedModel([...calling, [assistantMessage("Done.")]]);
}

export function toldTo(model: ScriptedModel): string[] {
  const input = model.lastCall?.request.input ?? [];
  if (typeof input === "string") return [];
  return input.flatMap((it) =>
    it.type === "function_call_result" ? [(it.output as { text: string }).text] : [],
  );
}

export const runner = new Runner({ tracingDisabled: true });

async function openaiAgents({ gate, conversation, refund, steps = [], saved, forge }: Turn): Promise<Ending> {
  const tools = [
    tool({ name: "refund", description: "Refund an order.", parameters, execute: refund }),
    tool({
      name: "get_order",
      description: "Read an order.",
      parameters: z.object({}),
      execute: () => "An order",
    }),
  ];
  const model = scripted(steps);
  const agent = new SignoffAgent({ name: "support", model, tools, gate, conversation, safe: ["get_order"] });
  const state = saved ? await RunState.fromString(agent, saved) : undefined;
  if (forge) for (const item of state?.getInterruptions() ?? []) state?.approve(item);
  else if (state) await release(state);
  const result = await runner.run(agent, state ?? "Refund it.");
  return { paused: result.interruptions.length > 0, saved: result.state.toString(), told: toldTo(model) };
}

export const frameworks = { ai, "openai-agents": openaiAgents };
