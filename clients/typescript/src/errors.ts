// Why something was refused, as a stable code and a sentence.
import type { Proposal } from "./views.js";

/** A refusal. Programs branch on `code`; `errors` maps each field at fault to its problem. */
export class SignoffError extends Error {
  override name = "SignoffError";
  readonly code: string;
  readonly errors: Record<string, string>;
  readonly retryAfterMs: number | undefined;

  constructor(
    code: string,
    message: string,
    more: { errors?: Record<string, string>; retryAfterMs?: number } = {},
  ) {
    super(message);
    this.code = code;
    this.errors = more.errors ?? {};
    this.retryAfterMs = more.retryAfterMs;
  }
}

/** A guarded call has no result. `code` is its proposal's status, and the message is fit for a model. */
export class GuardError extends SignoffError {
  override name = "GuardError";
  readonly proposal: Proposal;

  constructor(message: string, proposal: Proposal) {
    super(proposal.status, message);
    this.proposal = proposal;
  }
}

/** Throw it from a guarded function or a tool when the effect certainly did not happen. */
export class NotDone extends Error {
  override name = "NotDone";
}

export function invalid(field: string, problem: string): SignoffError {
  return new SignoffError("invalid_arguments", `${field}: ${problem}`, { errors: { [field]: problem } });
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof SignoffError && codes.includes(error.code);
}

/** JavaScript can throw any value, even one that has no text. */
export function describe(error: unknown): string {
  try {
    return String(error);
  } catch {
    return "an error that has no text";
  }
}
