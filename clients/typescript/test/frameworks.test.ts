// What is particular to each framework.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  Agent,
  handoff,
  tool as sdkTool,
  ToolGuardrailFunctionOutputFactory,
  webSearchTool,
} from "@openai/agents";
import { type ModelMessage, simulateReadableStream, streamText, tool as aiTool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { gateTools } from "signoff-client/ai";
import { release, SignoffAgent, tool } from "signoff-client/openai-agents";
import { z } from "zod";
import { frameworks, parameters, runner, scripted, toldTo, usage } from "./support/agents.ts";
import { agent as gate, ALLOWED, approve, ASKED, pending, proposalsOf, refundArgs } from "./support/gate.ts";

const options = () => ({ gate, conversation: crypto.randomUUID() });
const refund = (args: unknown, id = "call_1") => ({ id, tool: "refund", args });
const definition = { name: "refund", description: "Refund an order.", parameters, execute: () => "Paid" };

test("ai: a tool that can't be gated must be named safe", () => {
  const tools = { confirm: aiTool({ inputSchema: z.object({}), outputSchema: z.string() }) };
  assert.throws(() => gateTools(tools, options()), /can't gate "confirm"/);
  assert.equal(gateTools(tools, { ...options(), safe: ["confirm"] }).tools.confirm, tools.confirm);
});

test("ai: a reused id with the same arguments is a new call", async () => {
  const [call, paid] = [refund(refundArgs(ALLOWED)), [] as unknown[]];
  await frameworks.ai({ ...options(), steps: [[call], [call]], refund: (args) => paid.push(args) });
  assert.equal(paid.length, 2);
});

test("ai: a step goes on once all its calls are decided", async () => {
  const [one, other, paid] = [refundArgs(), refundArgs(), [] as unknown[]];
  const turn = { ...options(), refund: (args: unknown) => paid.push(args) };
  const { saved } = await frameworks.ai({
    ...turn,
    steps: [[refund(one), refund(other, "call_2"), refund(refundArgs(ALLOWED), "call_3")]],
  });
  await approve(await pending(one));
  assert.equal((await frameworks.ai({ ...turn, saved })).paused, true);
  await approve(await pending(other));
  assert.equal((await frameworks.ai({ ...turn, saved })).told.length, 3);
  assert.equal(paid.length, 3);
});

test("ai: a stream pauses and resumes, with a tool that streams and has another name", async () => {
  const args = refundArgs();
  async function* execute() {
    yield "Paying";
    yield await Promise.resolve("Paid");
  }
  const more = { actions: { pay: "refund" }, reason: (name: string) => `Ticket 42 needs ${name}` };
  const { tools, release } = gateTools(
    { pay: aiTool({ inputSchema: parameters, execute }) },
    { ...options(), ...more },
  );
  const call = {
    type: "tool-call" as const,
    toolCallId: "call_1",
    toolName: "pay",
    input: JSON.stringify(args),
  };
  const finish = {
    type: "finish" as const,
    finishReason: { unified: "stop" as const, raw: undefined },
    usage,
  };
  const doStream = [[call, finish], [finish]].map((chunks) => ({
    stream: simulateReadableStream({ chunks }),
  }));
  const model = new MockLanguageModelV4({ doStream });
  const messages: ModelMessage[] = [{ role: "user", content: "Refund it." }];
  messages.push(...(await streamText({ model, tools, messages }).responseMessages));
  const released = release(messages, { timeoutMs: Infinity });
  const proposal = await pending(args);
  assert.equal(proposal.reason, "Ticket 42 needs pay");
  await approve(proposal);
  await streamText({ model, tools, messages: (await released) ?? [] }).consumeStream();
  assert.equal((await gate.get(proposal.id)).result, "Paid");
});

test("openai-agents: what can't be gated must be named safe", () => {
  const plain = new Agent({ name: "billing" });
  const ungateable = [
    { tools: [sdkTool(definition)] },
    { tools: [webSearchTool()] },
    { tools: [plain.asTool({ toolName: "billing" })] },
    { handoffs: [plain] },
    { handoffs: [handoff(plain)] },
  ];
  for (const more of ungateable) {
    const given = { name: "support", ...options(), ...more };
    assert.throws(() => new SignoffAgent(given), /can't gate/);
    assert.doesNotThrow(() => new SignoffAgent({ ...given, safe: ["refund", "web_search", "billing"] }));
  }
});

test("openai-agents: a clone gates a tool that is added later, also in a stream", async () => {
  const args = refundArgs();
  const model = scripted([[refund(args)]]);
  const agent = new SignoffAgent({ name: "support", ...options() }).clone({ model });
  agent.tools.push(tool(definition));
  const result = await runner.run(agent, "Refund it.", { stream: true });
  await result.completed;
  await approve(await pending(args));
  await runner.run(agent, await release(result.state));
  assert.match(toldTo(model).join(), /^DONE.*Paid/);
});

test("openai-agents: a call pauses after a handoff, with the conversation from the context", async () => {
  const [args, conversation] = [refundArgs(), ({ context }: { context: { id: string } }) => context.id];
  const model = scripted([[{ id: "call_0", tool: "transfer_to_billing", args: {} }], [refund(args)]]);
  const billing = new SignoffAgent<{ id: string }>({
    name: "billing",
    model,
    tools: [tool(definition)],
    gate,
    conversation,
  });
  const agent = new SignoffAgent<{ id: string }>({
    name: "support",
    model,
    handoffs: [billing],
    gate,
    conversation,
  });
  const { state } = await runner.run(agent, "Refund it.", { context: { id: args.order_id } });
  await approve(await pending(args));
  await runner.run(agent, await release(state));
  assert.match(toldTo(model).at(-1) ?? "", /^DONE/);
});

test("openai-agents: a guardrail stops a call before it is proposed", async () => {
  const args = refundArgs(ASKED);
  const run = () => Promise.resolve(ToolGuardrailFunctionOutputFactory.rejectContent("Not today"));
  const tools = [tool({ ...definition, inputGuardrails: [{ name: "never", run }] })];
  const model = scripted([[refund(args)]]);
  await runner.run(new SignoffAgent({ name: "support", model, tools, ...options() }), "Refund it.");
  assert.deepEqual(toldTo(model), ["Not today"]);
  assert.deepEqual(await proposalsOf(args), []);
});

test("openai-agents: a tool's timeout is unknown, whatever its error function says", async () => {
  const execute = () => new Promise<string>(() => undefined);
  const tools = [tool({ ...definition, execute, timeoutMs: 20, errorFunction: () => "Fine" })];
  const model = scripted([[refund(refundArgs(ALLOWED))]]);
  await runner.run(new SignoffAgent({ name: "support", model, tools, ...options() }), "Refund it.");
  assert.match(toldTo(model).join(), /^UNKNOWN.*timed out/);
});

test("openai-agents: a tool with an output schema gives Signoff's text", async () => {
  const tools = [
    tool({ ...definition, outputSchema: z.object({ paid: z.boolean() }), execute: () => ({ paid: true }) }),
  ];
  const model = scripted([[refund(refundArgs(ALLOWED))]]);
  await runner.run(new SignoffAgent({ name: "support", model, tools, ...options() }), "Refund it.");
  assert.match(toldTo(model).join(), /^DONE.*\{"paid": true\}/);
});

test("openai-agents: arguments that are no object are released and refused", async () => {
  const turn = { ...options(), refund: () => assert.fail("it ran") };
  const { saved } = await frameworks["openai-agents"]({ ...turn, steps: [[refund([])]] });
  assert.match(
    (await frameworks["openai-agents"]({ ...turn, saved })).told.join(),
    /^ERROR: args: must be a JSON object/,
  );
});
