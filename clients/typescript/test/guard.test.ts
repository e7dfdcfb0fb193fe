import assert from "node:assert/strict";
import { test } from "node:test";
import { NotDone } from "signoff-client";
import {
  agent,
  ALLOWED,
  DENIED,
  keyed,
  lead,
  lower,
  pending,
  type Refund,
  refundArgs,
  through,
} from "./support/gate.ts";

function guarded(gate = agent, result: () => unknown = () => ({ paid: true })) {
  const paid: number[] = [];
  const refund = gate.guard("refund", (args: Refund) => {
    paid.push(args.amount_minor);
    return result();
  });
  return { refund, paid };
}

test("an allowed call takes two requests, and a repeat gives the stored result", async (t) => {
  const { gate, seen } = await through(t, () => undefined);
  const [{ refund, paid }, args, options] = [guarded(gate), refundArgs(ALLOWED), keyed()];
  await refund(args, options);
  assert.equal(seen.length, 2);
  assert.deepEqual(await refund(args, options), { paid: true });
  assert.deepEqual(paid, [ALLOWED]);
});

test("concurrent calls under one key run the body once, with the revised arguments", async () => {
  const [{ refund, paid }, args, options] = [guarded(), refundArgs(), keyed()];
  const calls = Promise.all([1, 2, 3].map(() => refund(args, options)));
  await lower(await pending(args), 6000);
  assert.deepEqual(await calls, Array(3).fill({ paid: true }));
  assert.deepEqual(paid, [6000]);
});

test("without a permit the body doesn't run", async () => {
  const [{ refund, paid }, args, options] = [guarded(), refundArgs(), keyed()];
  await assert.rejects(refund(refundArgs(DENIED), keyed()), { name: "GuardError", code: "denied" });
  await assert.rejects(refund(args, { ...options, timeoutMs: 0 }), { code: "pending", message: /^PENDING/ });
  const { id, digest } = await pending(args);
  await lead.reject(id, { digest, comment: "No receipt" });
  await assert.rejects(refund(args, options), { code: "rejected", message: /^REJECTED.*No receipt/ });
  assert.deepEqual(paid, []);
});

for (const [error, status] of [
  [new NotDone("no funds"), "failed"],
  [new Error("reset"), "unknown"],
] as const) {
  test(`a body that throws ${error.name} is ${status}, and doesn't run again`, async () => {
    const { refund, paid } = guarded(agent, () => Promise.reject(error));
    const [args, options] = [refundArgs(ALLOWED), keyed()];
    await assert.rejects(refund(args, options), error);
    await assert.rejects(refund(args, options), { code: status });
    assert.equal(paid.length, 1);
  });
}

test("a result that JSON can't hold is still reported", async () => {
  const cases = [
    [
      { id: 2n ** 64n, tags: new Set(["a\0"]), rate: NaN },
      { id: "18446744073709551616", tags: ["a\ufffd"], rate: "NaN" },
    ],
    ["x".repeat(300_000), { truncated: true, text: `"${"x".repeat(65_535)}` }],
    [undefined, null],
  ];
  for (const [result, stored] of cases) {
    const options = keyed();
    assert.equal(await guarded(agent, () => result).refund(refundArgs(ALLOWED), options), result);
    assert.deepEqual((await agent.find(options.key))?.result, stored);
  }
});

test("a permit whose answer is lost is not given again", async (t) => {
  const { gate } = await through(t, (_, index) => (index ? undefined : "lose the answer"));
  const { id } = await agent.propose("refund", refundArgs(ALLOWED), keyed());
  await assert.rejects(gate.claim(id), { code: "already_claimed" });
});

test("a run is reported after an abort and through an outage", async (t) => {
  const { gate } = await through(t, (_, index) => (index >= 1 && index <= 4 ? "drop" : undefined));
  const [controller, options] = [new AbortController(), keyed()];
  const { refund } = guarded(gate, () => {
    controller.abort();
  });
  await refund(refundArgs(ALLOWED), { ...options, signal: controller.signal });
  assert.equal((await agent.find(options.key))?.status, "succeeded");
});

test("a generator is refused, since calling it would run nothing", () => {
  assert.throws(
    () =>
      agent.guard("refund", function* () {
        yield 1;
      }),
    TypeError,
  );
});
