// The client: Signoff's HTTP API, as one identity.
import * as calls from "./calls.js";
import { connectionOf, type GateOptions } from "./connection.js";
import { GuardError } from "./errors.js";
import { type Body, Http, type Query, type Route } from "./http.js";
import { resultMessage } from "./model-messages.js";
import { runToOutcome } from "./running.js";
import { Deadline } from "./time.js";
import type {
  Acknowledged,
  EventPage,
  JsonObject,
  Permit,
  Proposal,
  ProposalEvent,
  ProposalPage,
  Question,
  ReportedOutcome,
} from "./views.js";

interface Abortable {
  signal?: AbortSignal | undefined;
}
type Timed = Abortable & Pick<calls.WaitOptions, "timeoutMs">;
/** A route's fields, less those that the method takes by position. */
type Fields<R extends Route, Taken extends string = never> = Omit<Body<R>, Taken>;
type Keyed<R extends Route, Taken extends string> = Fields<R, Taken> & {
  /** It names the request for ever: sent again, it gives the same proposal. */
  key: string;
};
type Decision = Fields<"POST /v1/proposals/{proposal_id}/decisions", "decision" | "digest"> & Seen;
interface Seen {
  /** The digest of the proposal as you saw it. */
  digest: string | null;
}

export type ProposeOptions = Keyed<"POST /v1/proposals", "action" | "args" | "claim">;
export type WaitOptions = calls.WaitOptions & Abortable;
export type GuardOptions = ProposeOptions & Timed;

const transports = new WeakMap<Gate, Http>();

/** For the adapters; the package doesn't export it. */
export function httpOf(gate: Gate): Http {
  const http = transports.get(gate);
  if (!http) throw new TypeError("`gate` must be a Gate.");
  return http;
}

/** A refusal throws `SignoffError`. A denial doesn't: it is a proposal whose status is `denied`. */
export class Gate {
  readonly #http: Http;

  constructor(options: GateOptions = {}) {
    this.#http = new Http(connectionOf(options));
    transports.set(this, this.#http);
  }

  /** Propose an action. It returns once policy has spoken. */
  async propose(action: string, args: object, { key, ...fields }: ProposeOptions): Promise<Proposal> {
    return calls.propose(this.#http, key, { ...fields, action, args: args as JsonObject });
  }

  /** Propose steps that are approved as one, and then run in order. */
  async plan(
    steps: Body<"POST /v1/plans">["steps"],
    { key, ...fields }: Keyed<"POST /v1/plans", "steps">,
  ): Promise<Proposal> {
    return this.#http.fetch("POST /v1/plans", { headers: calls.keyHeader(key), body: { ...fields, steps } });
  }

  /** Ask the holders of a role. It returns at once; `question` waits for the answer. */
  async ask(
    question: string,
    { key, ...fields }: Keyed<"POST /v1/questions", "question">,
  ): Promise<Question> {
    return this.#http.fetch("POST /v1/questions", {
      headers: calls.keyHeader(key),
      body: { ...fields, question },
    });
  }

  /** Get a question, waiting up to `timeoutMs` for it to end. By default it doesn't wait. */
  async question(id: string, { timeoutMs = 0, signal }: Timed = {}): Promise<Question> {
    const deadline = new Deadline(timeoutMs);
    const ask = (wait: number, slowMs: number) =>
      this.#http.until(signal).fetch("GET /v1/questions/{proposal_id}", { id, query: { wait }, slowMs });
    let found = await ask(0, 0);
    while (calls.isUndecided(found) && !deadline.hasPassed()) found = await calls.poll(deadline, found, ask);
    return found;
  }

  /** Tell the holders of a role how things stand. Nothing comes back. */
  async notify(message: string, { key, ...fields }: Keyed<"POST /v1/notices", "message">): Promise<Proposal> {
    return this.#http.fetch("POST /v1/notices", {
      headers: calls.keyHeader(key),
      body: { ...fields, message },
    });
  }

  async get(id: string): Promise<Proposal> {
    return calls.get(this.#http, id);
  }

  /** What you proposed under this key, if anything. */
  async find(key: string): Promise<Proposal | undefined> {
    return calls.find(this.#http, key);
  }

  /** Wait until it is final or `unknown`, following revisions. Once Signoff has answered, it outlasts outages. */
  async wait(id: string, { signal, ...options }: WaitOptions = {}): Promise<Proposal> {
    return calls.wait(this.#http.until(signal), id, options);
  }

  /** A page of the proposals that you may read, newest first. Pass its `next_cursor` for the next. */
  async list(query: Omit<Query<"GET /v1/proposals">, "key"> = {}): Promise<ProposalPage> {
    return this.#http.fetch("GET /v1/proposals", { query });
  }

  /** The audit trail, oldest first. */
  async events(id: string): Promise<ProposalEvent[]> {
    return (await this.#http.fetch("GET /v1/proposals/{proposal_id}/events", { id })).items;
  }

  /** The next events of all that you may read. It waits up to `timeoutMs`, at most 60,000, for there to be any. */
  async feed({
    timeoutMs = 0,
    signal,
    ...query
  }: Omit<Query<"GET /v1/events">, "wait"> & Timed = {}): Promise<EventPage> {
    return this.#http
      .until(signal)
      .fetch("GET /v1/events", { query: { ...query, wait: timeoutMs / 1000 }, slowMs: timeoutMs });
  }

  /** Approve exactly what had this digest when you looked at it. */
  async approve(id: string, fields: Decision): Promise<Acknowledged> {
    return this.#decide(id, "approve", fields);
  }

  /** Reject it. The requester gets the comment. */
  async reject(id: string, fields: Omit<Decision, "grant_for">): Promise<Acknowledged> {
    return this.#decide(id, "reject", fields);
  }

  async #decide(id: string, decision: "approve" | "reject", fields: Decision): Promise<Acknowledged> {
    const body = { ...fields, decision, digest: fields.digest as string }; // Signoff refuses a null.
    return calls.sendMessage(this.#http, "POST /v1/proposals/{proposal_id}/decisions", id, body);
  }

  /** Answer a question with an option's id, with words, or with both. */
  async answer(id: string, fields: Fields<"POST /v1/questions/{proposal_id}/answer">): Promise<Acknowledged> {
    return calls.sendMessage(this.#http, "POST /v1/questions/{proposal_id}/answer", id, fields);
  }

  /** As an approver, remark, or with `needs_reply` ask the requester. As the requester, reply. */
  async comment(
    id: string,
    text: string,
    fields: Fields<"POST /v1/proposals/{proposal_id}/comments", "text"> = {},
  ): Promise<Acknowledged> {
    return calls.sendMessage(this.#http, "POST /v1/proposals/{proposal_id}/comments", id, {
      ...fields,
      text,
    });
  }

  /** Take your approval back, until the claim. */
  async retract(
    id: string,
    fields: Fields<"POST /v1/proposals/{proposal_id}/retraction"> = {},
  ): Promise<Acknowledged> {
    return calls.sendMessage(this.#http, "POST /v1/proposals/{proposal_id}/retraction", id, fields);
  }

  /** Replace all its arguments. Once `counted`, the answer is the new proposal. */
  async revise(
    id: string,
    args: object,
    fields: Fields<"POST /v1/proposals/{proposal_id}/revisions", "args" | "digest"> & Seen,
  ): Promise<Acknowledged> {
    const body = { ...fields, args: args as JsonObject, digest: fields.digest as string };
    return calls.sendMessage(this.#http, "POST /v1/proposals/{proposal_id}/revisions", id, body);
  }

  /** Withdraw the proposal. Once that is `counted`, there will never be an effect. */
  async withdraw(
    id: string,
    fields: Fields<"POST /v1/proposals/{proposal_id}/withdrawal"> = {},
  ): Promise<Acknowledged> {
    return calls.sendMessage(this.#http, "POST /v1/proposals/{proposal_id}/withdrawal", id, fields);
  }

  /** Say whether a proposal that is up for review was right. */
  async feedback(
    id: string,
    fields: Fields<"POST /v1/proposals/{proposal_id}/feedback">,
  ): Promise<Acknowledged> {
    return calls.sendMessage(this.#http, "POST /v1/proposals/{proposal_id}/feedback", id, fields);
  }

  /** Take the one permit to run an approved action yourself. If this throws, don't run it. */
  async claim(id: string): Promise<Permit> {
    return calls.claim(this.#http, id);
  }

  /** Say how the permitted run went. `failed` and `stale` mean that it certainly had no effect. */
  async report(
    permit: Permit,
    outcome: ReportedOutcome,
    { result }: { result?: unknown } = {},
  ): Promise<Acknowledged> {
    return calls.report(this.#http, permit, outcome, result);
  }

  /**
   * Make a function that runs `body` only with Signoff's permit, with the approved arguments, and once for a key.
   *
   * A call waits for the decision, and throws `GuardError` unless it has a result. A repeat gives the stored JSON.
   */
  guard<Args extends object, Result>(
    action: string,
    body: (args: Args, call: Pick<Permit, "idempotency_key" | "expected_version" | "not_after">) => Result,
  ): (args: Args, options: GuardOptions) => Promise<Awaited<Result>> {
    if (typeof action !== "string" || typeof body !== "function") {
      throw new TypeError('Name the action and give its function: gate.guard("refund", refund).');
    }
    if (Object.prototype.toString.call(body).includes("Generator")) {
      throw new TypeError("A guarded function must return its result, not yield it.");
    }
    const run = ({ args, idempotency_key, expected_version, not_after }: Permit) =>
      body(args as Args, { idempotency_key, expected_version, not_after });

    return async (args, { key, timeoutMs = Infinity, signal, ...fields }): Promise<Awaited<Result>> => {
      const [http, deadline] = [this.#http.until(signal), new Deadline(timeoutMs)];
      const { first, permit } = await calls.proposeAndClaim(http, key, {
        ...fields,
        action,
        args: args as JsonObject,
      });
      const call = await runToOutcome(http, first, run, { deadline, permit });
      const { ran, last } = call;
      if (ran && "error" in ran) throw ran.error;
      if (last.status !== "succeeded" && !call.unrecorded) throw new GuardError(resultMessage(call), last);
      return (ran ? ran.value : last.result) as Awaited<Result>;
    };
  }
}
