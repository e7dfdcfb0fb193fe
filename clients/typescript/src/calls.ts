// The calls that `Gate`, `guard` and the adapters share.
import { hasCode, SignoffError } from "./errors.js";
import type { Body, Http } from "./http.js";
import { storable } from "./json.js";
import { Deadline } from "./time.js";
import type { Acknowledged, Permit, Proposal, ReportedOutcome, Routes } from "./views.js";

const LONGEST_POLL_MS = 20_000;
const CLAIM_MS = 30_000; // A claim may wait for `inspect`.

export type ProposalBody = Omit<Body<"POST /v1/proposals">, "claim">;
type MessageRoute = {
  [R in keyof Routes]: R extends `POST ${string}{proposal_id}${string}`
    ? Routes[R]["answer"] extends Proposal
      ? R
      : never
    : never;
}[keyof Routes];

export interface WaitOptions {
  /** After this many milliseconds, the proposal is returned as it stands. By default there is no limit. */
  timeoutMs?: number | undefined;
  /** With `approved`, the wait ends once the proposal no longer waits for policy or people. */
  until?: "final" | "approved" | undefined;
  /** The wait also ends while an approver's question `needs_reply`. */
  questions?: boolean | undefined;
}

function checkKey(key: unknown): string {
  if (typeof key === "string" && /^[!-~]([ -~]{0,253}[!-~])?$/.test(key)) return key;
  throw new SignoffError("invalid_key", "Give a key: a string of 1 to 255 printable ASCII characters.");
}

export function keyHeader(key: string): Record<string, string> {
  return { "Idempotency-Key": `"${checkKey(key)}"` };
}

export async function propose(http: Http, key: string, body: ProposalBody): Promise<Proposal> {
  return http.fetch("POST /v1/proposals", { headers: keyHeader(key), body });
}

/** If there is a permit, the caller must run the action and report. */
export async function proposeAndClaim(
  http: Http,
  key: string,
  body: ProposalBody,
): Promise<{ first: Proposal; permit?: Permit }> {
  const request = { headers: keyHeader(key), body: { ...body, claim: true }, slowMs: CLAIM_MS };
  const answer = await http.fetch("POST /v1/proposals", request).catch((error: unknown) => {
    // A server of the first release refuses the field.
    if (error instanceof SignoffError && "claim" in error.errors) return propose(http, key, body);
    throw error;
  });
  if (answer.status !== "executing" || !("permit" in answer)) return { first: answer };
  const { permit, report_by, call, ...first } = answer;
  return { first, permit: { ...call, permit, report_by } as Permit };
}

export async function get(http: Http, id: string): Promise<Proposal> {
  return http.fetch("GET /v1/proposals/{proposal_id}", { id });
}

export async function find(http: Http, key: string): Promise<Proposal | undefined> {
  return (await http.fetch("GET /v1/proposals", { query: { key: checkKey(key) } })).items[0];
}

export async function wait(http: Http, id: string, options: WaitOptions): Promise<Proposal> {
  const { timeoutMs = Infinity, until = "final", questions = false } = options;
  const deadline = new Deadline(timeoutMs);
  const isReached = (it: Proposal) =>
    (until === "approved" ? !isUndecided(it) : hasOutcome(it)) || (questions && it.needs_reply);
  let found = await get(http, id);
  while (found.superseded_by || !(isReached(found) || deadline.hasPassed())) {
    const id = found.superseded_by ?? found.id;
    found = await poll(deadline, found, (wait, slowMs) =>
      http.fetch("GET /v1/proposals/{proposal_id}", { id, query: { wait, until, questions }, slowMs }),
    );
  }
  return found;
}

/** One long poll. Until the deadline, an outage gives `known`, so that the caller asks again. */
export async function poll<T>(
  deadline: Deadline,
  known: T,
  ask: (seconds: number, ms: number) => Promise<T>,
): Promise<T> {
  const ms = Math.ceil(Math.min(deadline.leftMs, LONGEST_POLL_MS));
  try {
    return await ask(ms / 1000, ms);
  } catch (error) {
    if (!hasCode(error, "unavailable") || deadline.hasPassed()) throw error;
    return known;
  }
}

export async function sendMessage<R extends MessageRoute>(
  http: Http,
  route: R,
  id: string,
  body: Body<R>,
): Promise<Acknowledged> {
  const { answer, status } = await http.send(route, { id, body });
  return { ...answer, counted: status !== 202 };
}

export async function claim(http: Http, id: string): Promise<Permit> {
  const permit = await http.fetch("POST /v1/proposals/{proposal_id}/claim", { id, slowMs: CLAIM_MS });
  if (!permit.permit) throw new SignoffError("unexpected_response", "The answer to the claim has no permit.");
  return permit;
}

export async function report(
  http: Http,
  permit: Permit,
  outcome: ReportedOutcome,
  result: unknown,
): Promise<Acknowledged> {
  const body = { permit: permit.permit, outcome, result: storable(result) };
  return sendMessage(http, "POST /v1/proposals/{proposal_id}/report", permit.proposal_id, body);
}

export function isUndecided(proposal: Proposal): boolean {
  return proposal.status === "received" || proposal.status === "pending";
}

/** `unknown` is not final, but only an operator can end it, so callers stop waiting. */
export function hasOutcome(proposal: Proposal): boolean {
  return proposal.final || proposal.status === "unknown" || proposal.held_for === "step_unknown";
}

export function isClaimable(proposal: Proposal): boolean {
  return proposal.status === "approved" && proposal.run_by === "requester";
}
