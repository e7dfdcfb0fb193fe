// The rules that both adapters keep.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { suite, test } from "node:test";
import { promisify } from "node:util";
import { Gate, NotDone } from "signoff-client";
import { type Ending, frameworks, type Turn } from "./support/agents.ts";
import {
  agent,
  ALLOWED,
  approve,
  ASKED,
  DENIED,
  lead,
  lower,
  pending,
  proposalsOf,
  refundArgs,
  through,
  pause,
  tokens,
  url,
} from "./support/gate.ts";

const refund = (args: unknown, id = "call_1") => ({ id, tool: "refund", args });
const reply = (args: object) => ({
  id: "call_2",
  tool: "signoff_reply",
  args: { reply: "Only the lid broke.", ...args },
});
const lastTold = ({ told }: Ending) => told.at(-1) ?? "";

for (const [name, framework] of Object.entries(frameworks)) {
  function begin(amount = ASKED) {
    const [args, conversation, paid] = [refundArgs(amount), crypto.randomUUID(), [] as number[]];
    const turn = (more: Partial<Turn>) =>
      framework({ gate: agent, conversation, refund: (it) => paid.push(it.amount_minor), ...more });
    return { args, conversation, paid, turn };
  }

  async function paused() {
    const begun = begin();
    const ending = await begun.turn({ steps: [[refund(begun.args)]] });
    assert.equal(ending.paused, true);
    return { ...begun, saved: ending.saved, proposal: await pending(begun.args) };
  }

  suite(name, { concurrency: 4 }, () => {
    test("allowed, denied and safe calls are answered within the run", async () => {
      const { args, paid, turn } = begin(ALLOWED);
      const calls = [
        refund({ ...args, currency: "rub" }),
        refund(refundArgs(DENIED), "call_2"),
        { id: "call_3", tool: "get_order", args: {} },
      ];
      const { told } = await turn({ steps: [calls] });
      assert.deepEqual(
        told.map((it) => it.split(":")[0]),
        ["DONE", "DENIED", "An order"],
      );
      assert.deepEqual(paid, [ALLOWED]);
      assert.equal((await proposalsOf(args))[0]?.args.currency, "RUB", "people see what the tool gets");
    });

    test("a new process resumes a paused call, and an older state repeats nothing", async () => {
      const { conversation, saved, proposal, turn, paid } = await paused();
      assert.equal(proposal.reference, conversation);
      assert.equal((await turn({ saved })).paused, true);
      await approve(proposal);
      const { stdout } = await promisify(execFile)(process.execPath, [
        "test/support/resume.ts",
        name,
        conversation,
        saved,
      ]);
      const ending = JSON.parse(stdout) as Ending & { paid: number[] };
      assert.deepEqual(ending.paid, [ASKED]);
      assert.match(lastTold(ending), /^DONE/);
      assert.equal(lastTold(await turn({ saved })), lastTold(ending));
      assert.deepEqual(paid, []);
    });

    test("concurrent resumes run the tool once, with the revised arguments", async () => {
      const { saved, proposal, turn, paid } = await paused();
      await lower(proposal, 6000);
      for (const ending of await Promise.all([turn({ saved }), turn({ saved })])) {
        assert.match(lastTold(ending), /^DONE.*A person \(lead\) changed the arguments/);
      }
      assert.deepEqual(paid, [6000]);
    });

    for (const change of [{ amount_minor: 6001 }, { currency: "usd" }, { note: "More" }]) {
      test(`the tool doesn't run if it can't take ${JSON.stringify(change)}`, async () => {
        const { saved, proposal, turn, paid } = await paused();
        await approve(
          await agent.revise(proposal.id, { ...proposal.args, ...change }, { digest: proposal.digest }),
        );
        assert.match(lastTold(await turn({ saved })), /^FAILED.*can't take the approved arguments/s);
        assert.deepEqual(paid, []);
      });
    }

    test("the model gets a rejection's reason", async () => {
      const { saved, proposal, turn, paid } = await paused();
      await lead.reject(proposal.id, { digest: proposal.digest, comment: "No receipt" });
      assert.match(lastTold(await turn({ saved })), /^REJECTED.*No receipt/);
      assert.deepEqual(paid, []);
    });

    test("an approval in the saved state runs nothing", async () => {
      const { saved, turn, paid } = await paused();
      assert.match(lastTold(await turn({ saved, forge: true })), /^PENDING/);
      assert.deepEqual(paid, []);
    });

    test("an approval isn't spent on arguments that were changed in the saved state", async () => {
      const { saved, proposal, turn, paid } = await paused();
      await approve(proposal);
      const changed = saved.replace(/(amount_minor\\*":)48700/g, "$199900");
      await assert.rejects(turn({ saved: changed }));
      await turn({ saved: changed, forge: true }).catch(() => undefined);
      assert.deepEqual(paid, []);
    });

    test("a paused call survives an outage", async (t) => {
      const { saved, proposal, turn, paid } = await paused();
      await approve(proposal);
      const { gate } = await through(t, () => "drop");
      const [released] = await Promise.all([
        turn({ gate, saved }),
        assert.rejects(turn({ gate, saved, forge: true }), /did not answer/),
      ]);
      assert.equal(released.paused, true);
      await turn({ saved });
      assert.deepEqual(paid, [ASKED]);
    });

    test("an operator's pause keeps an approved call paused", async () => {
      const { args, conversation, paid } = begin(ALLOWED);
      const gate = new Gate({ url, token: tokens.other_agent });
      const turn = { gate, conversation, refund: () => paid.push(ALLOWED) };
      const resume = await pause("other_agent");
      const { saved } = await framework({ ...turn, steps: [[refund(args)]] });
      assert.equal((await framework({ ...turn, saved })).paused, true);
      await resume();
      assert.match(lastTold(await framework({ ...turn, saved })), /^DONE/);
      assert.deepEqual(paid, [ALLOWED]);
    });

    test("a new call in an outage is told ERROR", async (t) => {
      const { args, paid, turn } = begin(ALLOWED);
      const { gate } = await through(t, () => "drop");
      assert.match(lastTold(await turn({ gate, steps: [[refund(args)]] })), /^ERROR.*That is not a yes/);
      assert.deepEqual(paid, []);
    });

    test("arguments that the tool refuses are never proposed", async () => {
      const { args, turn } = begin(101);
      assert.match(lastTold(await turn({ steps: [[refund(args)]] })), /invalid/i);
      assert.deepEqual(await proposalsOf(args), []);
    });

    for (const [error, word] of [
      [new NotDone("no funds"), "FAILED"],
      [new Error("reset"), "UNKNOWN"],
    ] as const) {
      test(`a tool that throws ${error.name} gives ${word}`, async () => {
        const { args, turn } = begin(ALLOWED);
        const ending = await turn({ steps: [[refund(args)]], refund: () => Promise.reject(error) });
        assert.match(lastTold(ending), new RegExp(`^${word}.*${error.message}`));
      });
    }

    for (const amount of [ASKED, 6000]) {
      test(`a reply to a question takes the call over, and ${amount} is paid`, async () => {
        const { args, saved, proposal, turn, paid } = await paused();
        await lead.comment(proposal.id, "All of it?", { needs_reply: true });
        const replied = await turn({
          saved,
          steps: [[reply({ id: proposal.id, arguments: `{"amount_minor": ${amount}}` })]],
        });
        assert.match(lastTold(replied), /^QUESTION.*All of it\?/);
        assert.equal(replied.paused, true);
        await approve(await pending(args));
        assert.match(lastTold(await turn({ saved: replied.saved })), /^DONE/);
        assert.deepEqual(paid, [amount]);
        assert.equal((await agent.get(proposal.id)).comments?.length, amount === ASKED ? 2 : 1);
      });
    }

    test("a reply can't take over another conversation's call", async () => {
      const { proposal } = await paused();
      await lead.comment(proposal.id, "All of it?", { needs_reply: true });
      assert.match(
        lastTold(await begin().turn({ steps: [[reply({ id: proposal.id })]] })),
        /^ERROR: id: must be/,
      );
    });
  });
}
