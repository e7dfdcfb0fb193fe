// Wait for a proposal's outcome. If the requester runs the action, claim it, run it and report.
import { claim, isClaimable, isUndecided, report, wait } from "./calls.js";
import { describe, hasCode, NotDone, SignoffError } from "./errors.js";
import type { Http } from "./http.js";
import { Deadline, sleep } from "./time.js";
import type { Permit, Proposal, ReportedOutcome } from "./views.js";

/** This bounds waits that need no person: policy, a busy resource, a running effect. */
export const MACHINE_MS = 10_000;
const REPORT_MS = 60_000;
const LONGEST_PAUSE_MS = 8000; // between the claims of a held proposal
const STATUS_CHANGED = ["already_claimed", "not_approved", "expired", "stale"];

type Ran = { value: unknown } | { error: unknown };

export interface CallResult {
  first: Proposal;
  /** Its last revision. */
  last: Proposal;
  /** Set if this call ran the function. */
  ran?: Ran;
  /** True if Signoff has not counted the report of that run. */
  unrecorded?: boolean;
}

interface RunOptions {
  /** It bounds the wait for people. */
  deadline: Deadline;
  /** A permit that came with the proposal. */
  permit?: Permit | undefined;
  /** Also return while an approver's question needs a reply. */
  questions?: boolean;
}

export async function runToOutcome(
  http: Http,
  first: Proposal,
  body: (permit: Permit) => unknown,
  options: RunOptions,
): Promise<CallResult> {
  const { last, permit } = options.permit
    ? { last: first, permit: options.permit }
    : await awaitPermit(http, first, options);
  if (!permit) return { first, last };
  let ran: Ran;
  try {
    ran = { value: await body(permit) };
  } catch (error) {
    ran = { error };
  }
  // The function has run, so its report is sent even if the caller has given up.
  return { first, last, ran, ...(await reportRun(http.until(undefined), permit, ran)) };
}

export async function awaitPolicy(http: Http, proposal: Proposal): Promise<Proposal> {
  const deadline = new Deadline(MACHINE_MS);
  while (proposal.status === "received" && !deadline.hasPassed()) {
    proposal = await wait(http, proposal.id, { timeoutMs: 500, until: "approved" });
  }
  return proposal;
}

async function awaitPermit(
  http: Http,
  first: Proposal,
  { deadline: forPeople, questions }: RunOptions,
): Promise<{ last: Proposal; permit?: Permit }> {
  const decided = (id: string, { leftMs }: Deadline) =>
    wait(http, id, { timeoutMs: leftMs, until: "approved", questions });
  let last = await awaitPolicy(http, first);
  if (last.superseded_by || isUndecided(last)) last = await decided(last.id, forPeople);
  const deadline = new Deadline(Math.max(forPeople.leftMs, MACHINE_MS));
  for (let pauseMs = 250; isClaimable(last); pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    try {
      return { last, permit: await claim(http, last.id) };
    } catch (refusal) {
      if (hasCode(refusal, "not_claimable")) break;
      if (hasCode(refusal, "held", "rate_limited", "unavailable")) {
        if (deadline.hasPassed()) return { last: await wait(http, last.id, { timeoutMs: 0 }) };
        await sleep(Math.min(pauseMs, deadline.leftMs), http.signal);
      } else if (!hasCode(refusal, ...STATUS_CHANGED)) throw refusal;
    }
    try {
      last = await decided(last.id, deadline);
    } catch (error) {
      // The next claim fails for the same cause, and that failure is handled.
      if (!(error instanceof SignoffError) || deadline.hasPassed()) throw error;
    }
  }
  const isUnderWay = ["approved", "executing", "running"].includes(last.status);
  return { last: isUnderWay ? await wait(http, last.id, { timeoutMs: deadline.leftMs }) : last };
}

function outcomeOf(ran: Ran): [ReportedOutcome, unknown] {
  if ("value" in ran) return ["succeeded", ran.value];
  const said = describe(ran.error).slice(0, 1000);
  return ran.error instanceof NotDone ? ["failed", said] : ["unknown", { exception: said }];
}

/** It never throws, because the caller must learn that the function has run. */
async function reportRun(
  http: Http,
  permit: Permit,
  ran: Ran,
): Promise<{ last?: Proposal; unrecorded: boolean }> {
  const deadline = new Deadline(REPORT_MS);
  for (;;) {
    try {
      const { counted, ...answer } = await report(http, permit, ...outcomeOf(ran));
      const last = counted ? answer : await wait(http, answer.id, { timeoutMs: MACHINE_MS });
      return { last, unrecorded: last.status === "executing" };
    } catch (error) {
      if (hasCode(error, "unavailable") && !deadline.hasPassed()) continue;
      console.warn(
        `Signoff: ${permit.proposal_id} has run, but its report was not taken: ${describe(error)}`,
      );
      return { unrecorded: true };
    }
  }
}
