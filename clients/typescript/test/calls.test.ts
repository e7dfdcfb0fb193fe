import assert from "node:assert/strict";
import { test } from "node:test";
import { Gate } from "signoff-client";
import {
  agent,
  approve,
  ALLOWED,
  DENIED,
  keyed,
  lead,
  order,
  refundArgs,
  through,
  url,
} from "./support/gate.ts";

const propose = (gate = agent) => gate.propose("refund", refundArgs(), keyed());
const problem = (status: number, code: string, seconds: string) => ({
  status,
  body: { code, detail: "Slow down." },
  headers: { "Retry-After": seconds },
});

test("a wait ends with the result of an approved action", async () => {
  const proposal = await agent.propose("credit", { ...refundArgs(), order_id: order }, keyed());
  const waiting = agent.wait(proposal.id);
  assert.equal((await lead.approve(proposal.id, { digest: proposal.digest })).counted, true);
  assert.equal((await waiting).status, "succeeded");
});

test("a denial is a proposal, and a key gives the same one again", async () => {
  const [args, options] = [refundArgs(DENIED), keyed()];
  const proposal = await agent.propose("refund", args, options);
  assert.equal(proposal.status, "denied");
  assert.equal((await agent.propose("refund", args, options)).id, proposal.id);
  assert.equal((await agent.find(options.key))?.id, proposal.id);
  assert.equal(await agent.find("unused"), undefined);
});

test("a refusal has its code and its fields", async () => {
  await assert.rejects(
    agent.propose("refund", refundArgs(0), keyed()),
    (error: { errors: object }) => "args.amount_minor" in error.errors,
  );
  await assert.rejects(lead.approve((await propose()).id, { digest: `sha256:${"0".repeat(64)}` }), {
    code: "digest_mismatch",
  });
  await assert.rejects(new Gate({ url, token: "wrong" }).list(), { code: "unauthenticated" });
  await assert.rejects(agent.get(".."), { code: "not_found" });
  await assert.rejects(agent.propose("refund", refundArgs(), { key: "a\nb", reason: "Broken" }), {
    code: "invalid_key",
  });
});

test("bad settings are refused at once", () => {
  assert.throws(() => new Gate({ url, token: "" }), { code: "unauthenticated" });
  assert.throws(() => new Gate({ url: "localhost:8400", token: "t" }), { code: "invalid_arguments" });
  assert.throws(() => new Gate({ url, token: "t", requestTimeoutMs: NaN }), { code: "invalid_arguments" });
});

test("arguments that JSON would change are never sent", async (t) => {
  const { gate, seen } = await through(t, () => undefined);
  const cycle: unknown[] = [];
  cycle.push(cycle);
  const values = [
    [undefined],
    Array(1),
    NaN,
    Infinity,
    1n,
    2 ** 53,
    new Map(),
    new Set(),
    new Date(),
    () => 1,
    "\0",
    "\ud800",
    cycle,
  ];
  for (const note of values) {
    await assert.rejects(gate.propose("refund", { ...refundArgs(), note }, keyed()), {
      code: "invalid_arguments",
      message: /^args\.note/,
    });
  }
  assert.equal(seen.length, 0);
  const note = { text: "😀", absent: undefined };
  assert.deepEqual((await gate.propose("refund", { ...refundArgs(), note }, keyed())).args.note, {
    text: "😀",
  });
});

test("a wait follows a revision, and returns at its timeout or a question", async () => {
  const first = await propose();
  const { id } = await agent.revise(
    first.id,
    { ...first.args, amount_minor: 6000 },
    { digest: first.digest },
  );
  assert.equal((await agent.wait(first.id, { timeoutMs: 50 })).id, id);
  await lead.comment(id, "Why?", { needs_reply: true });
  assert.equal((await agent.wait(first.id, { questions: true })).needs_reply, true);
  assert.equal((await agent.withdraw(id)).status, "withdrawn");
});

test("a signal ends a wait", async (t) => {
  const controller = new AbortController();
  const { gate } = await through(t, (_, index) => {
    if (index === 1) controller.abort(new Error("enough"));
    return index ? "hang" : undefined;
  });
  await assert.rejects(gate.wait((await propose()).id, { signal: controller.signal }), /enough/);
});

test("an approval can be taken back until the claim, and there is one permit", async () => {
  const proposal = await propose();
  await approve(proposal);
  assert.equal((await lead.retract(proposal.id)).status, "pending");
  await approve(proposal);
  const permit = await agent.claim(proposal.id);
  await assert.rejects(agent.claim(proposal.id), { code: "already_claimed" });
  assert.equal((await agent.report(permit, "succeeded", { result: 7 })).result, 7);
});

test("a question is answered, a notice is taken and a plan waits", async () => {
  const { id } = await agent.ask("Which order?", { ...keyed(), role: "support_lead" });
  const waiting = agent.question(id, { timeoutMs: Infinity });
  await lead.answer(id, { text: "The first" });
  assert.equal((await waiting).answer?.text, "The first");
  assert.equal((await agent.notify("Half done", { key: keyed().key, role: "support_lead" })).kind, "notice");
  assert.equal((await agent.plan([{ action: "credit", args: refundArgs() }], keyed())).steps.length, 1);
});

test("a reviewer can give feedback", async () => {
  const { id } = await agent.propose("refund", { ...refundArgs(ALLOWED), plan: "sampled" }, keyed());
  await agent.report(await agent.claim(id), "succeeded");
  assert.equal((await lead.feedback(id, { right: true })).feedback?.right, true);
});

test("the feed has each event of a proposal once, in order", async () => {
  const { id, digest } = await propose();
  await lead.reject(id, { digest });
  const expected = (await agent.events(id)).map((it) => it.id);
  const found: string[] = [];
  for (let cursor: string | undefined; found.length < expected.length;) {
    const page = await agent.feed({ cursor, limit: 50, timeoutMs: 1000 });
    found.push(...page.items.filter((it) => it.proposal_id === id).map((it) => it.id));
    cursor = page.next_cursor;
  }
  assert.deepEqual(found.slice(0, expected.length), expected);
});

test("a request whose answer is lost counts once", async (t) => {
  const { gate, seen } = await through(t, (_, index) => (index ? undefined : "lose the answer"));
  assert.equal((await gate.comment((await propose()).id, "See the photo")).comments?.length, 1);
  assert.equal(seen.length, 2);
});

test("a request is tried four times, each with a deadline", async (t) => {
  const { gate, seen } = await through(t, () => "hang", 200);
  await assert.rejects(gate.list(), { code: "unavailable", message: /timed out/ });
  assert.equal(seen.length, 4);
});

test("a gateway's error and a brief rate limit are retried, and a long one is not", async (t) => {
  const faults = [
    { status: 502, body: "" },
    problem(429, "rate_limited", "1"),
    problem(429, "rate_limited", "30"),
  ];
  const { gate, seen } = await through(t, (_, index) => faults[index]);
  await assert.rejects(gate.list(), { code: "rate_limited", retryAfterMs: 30_000 });
  assert.equal(seen.length, 3);
});

test("another server's answer or redirect is not taken for Signoff's", async (t) => {
  const faults = [
    { status: 200, body: { status: "succeeded" } },
    { status: 307, body: "", headers: { Location: "/v1/proposals" } },
  ];
  const { gate } = await through(t, (_, index) => faults[index]);
  await assert.rejects(propose(gate), { code: "unexpected_response" });
  await assert.rejects(propose(gate), { code: "unexpected_response" });
});

test("a wait outlasts an outage once Signoff has answered", async (t) => {
  const { id } = await propose();
  const { gate } = await through(t, (_, index) => {
    if (index === 1) void agent.withdraw(id);
    return index >= 1 && index <= 4 ? "drop" : undefined;
  });
  assert.equal((await gate.wait(id)).status, "withdrawn");
});
