// Describe a call's result to a language model, in the Python client's words. Only DONE means an effect.
import { describe, hasCode, type SignoffError } from "./errors.js";
import { jsonable, same } from "./json.js";
import type { CallResult } from "./running.js";
import type { Proposal } from "./views.js";

const NO_EFFECT = new Map([
  ["rejected", "Don't send it again unchanged."],
  ["denied", "Nothing ran. Don't send it again unchanged."],
  ["expired", "That is not a yes."],
  ["withdrawn", ""],
  ["stale", "Look up the present state before you try again."],
  ["failed", ""],
]);

export function resultMessage(call: CallResult): string {
  const { last, ran } = call;
  if (ran && call.unrecorded) {
    const gave = "error" in ran ? `raised ${describe(ran.error)}` : `returned ${text(jsonable(ran.value))}`;
    return signed(
      call,
      `UNKNOWN: The tool ran and ${gave}, but Signoff has not recorded that. Don't call it again.`,
    );
  }
  return signed(call, statusMessage(last, ran && "value" in ran ? jsonable(ran.value) : last.result));
}

/** `tool` is the one with which the model can reply. */
export function questionMessage(call: CallResult, tool: string): string {
  const how =
    `To answer, call ${tool} with the id "${call.last.id}" and your \`reply\`. To change the call, also give it ` +
    "the changed `arguments`. It then waits for the decision, and gives the outcome. " +
    "Don't send the first call again, and don't act as if it were done.";
  return signed(call, `QUESTION: ${call.last.explanation} ${how}`);
}

export function errorMessage(error: SignoffError): string {
  if (hasCode(error, "unavailable", "internal", "unexpected_response")) {
    return `ERROR: ${error.message} That is not a yes. Nothing ran here, but the request may have been received.`;
  }
  return `ERROR: ${error.message.replace(/\.+$/, "")}. That is not a yes, and nothing ran.`;
}

function signed({ first, last }: CallResult, words: string): string {
  return [words, revisionNote(first, last), `[Signoff id ${last.id}]`].filter(Boolean).join(" ");
}

function statusMessage(proposal: Proposal, result: unknown): string {
  const { status, explanation: why } = proposal;
  const gave = result === null || result === undefined ? "" : ` Result: ${text(result)}`;
  if (status === "succeeded") return `DONE: ${why}${gave}`;
  if (status === "rejected" && proposal.votes.at(-1)?.option === "retry") {
    return `REJECTED: ${why} Check the call again. After that, you may send it again.`;
  }
  const advice = NO_EFFECT.get(status);
  if (advice !== undefined) return `${status.toUpperCase()}: ${why} ${advice}`.trimEnd() + gave;
  if (status === "errored") return `ERRORED: ${why}${gave}`;
  if (status === "unknown" || proposal.held_for === "step_unknown") return `UNKNOWN: ${why}${gave}`;
  if (proposal.final) return `${status.toUpperCase()}: ${why}`;
  if (proposal.kind === "question") return `PENDING: ${why} Don't act as if it were answered.`;
  // After approval the explanation says "approved", which a model might mistake for the outcome.
  const isUnderWay = ["approved", "executing"].includes(status) && !isOnHold(proposal);
  return `PENDING: ${isUnderWay ? "It has no outcome yet." : why} Don't act as if it were done, and don't send it again.`;
}

function isOnHold({ held_for, explanation }: Proposal): boolean {
  // A server of the first release reports a hold only in the explanation.
  if (held_for === undefined) return explanation.includes("On hold");
  return held_for !== null && held_for !== "provider_down";
}

function revisionNote(first: Proposal, last: Proposal): string {
  if (same(first.args, last.args)) return "";
  const editors = [...last.editors, ...last.adjusters];
  const people = editors.length ? editors : first.votes.filter((it) => it.option).map((it) => it.approver);
  const unnamed = last.parent ? "A person" : "A revision";
  const who = people.length ? `A person (${[...new Set(people)].join(", ")})` : unnamed;
  return `${who} changed the arguments. The final arguments: ${text(last.args)}`;
}

/** JSON on one line, spaced as Python spaces it. */
function text(value: unknown): string {
  if (typeof value === "string") return value;
  return JSON.stringify(value, null, 1).replace(/,\n */g, ", ").replace(/\n */g, "");
}
