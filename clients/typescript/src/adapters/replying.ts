// The tool with which a model answers an approver's question, or revises the call that was asked about.
//
// A question ends the model's first call, whose proposal stays pending. The reply's call takes that proposal over.
import { get } from "../calls.js";
import { hasCode, invalid, SignoffError } from "../errors.js";
import type { Http } from "../http.js";
import { isObject, parse, same } from "../json.js";
import type { JsonObject, Proposal } from "../views.js";
import { besides, knownTo, type Parameters } from "./arguments.js";

export const REPLY = "signoff_reply";
export const REPLY_HELP =
  "Answer an approver's question. Use it only after another tool has answered with QUESTION.";
export const REPLY_SCHEMA = {
  type: "object" as const,
  required: ["id", "reply"],
  additionalProperties: false as const,
  properties: {
    id: { type: "string" as const, description: "The id in the QUESTION answer." },
    reply: { type: "string" as const, description: "Your answer, for the approver." },
    arguments: {
      type: "string" as const,
      description: "Only to change the call: those that change, as JSON.",
    },
  },
};
const TOO_LATE = "Your changed arguments came too late, and were not used.";

export interface Reply {
  asked: Proposal;
  text: string;
  /** All the arguments, if the reply changes any. */
  args?: JsonObject;
}

export async function readReply(http: Http, given: JsonObject, conversation: string): Promise<Reply> {
  const asked = await get(http, String(given.id));
  if (asked.reference !== conversation || !asked.comments?.some((it) => it.needs_reply)) {
    throw invalid("id", "must be the one in a QUESTION answer of this conversation");
  }
  const { reply: text, arguments: written } = given;
  if (typeof text !== "string" || !text.trim()) throw invalid("reply", "must be your answer, as text");
  const changes = typeof written === "string" ? parse(written || "{}") : (written ?? {});
  if (!isObject(changes)) throw invalid("arguments", "must be an object");
  const args = { ...asked.args, ...changes };
  return same(args, asked.args) ? { asked, text } : { asked, text, args };
}

/** It is safe to repeat. It returns what the model must know besides the outcome, if anything. */
export async function sendReply(
  http: Http,
  { asked, text, args }: Reply,
  requestId: string,
): Promise<string> {
  const request = { id: asked.id, headers: { "Signoff-Request-Id": requestId } };
  try {
    if (args) {
      const body = { digest: asked.digest ?? "", args, comment: text };
      await http.fetch("POST /v1/proposals/{proposal_id}/revisions", { ...request, body });
    } else {
      await http.fetch("POST /v1/proposals/{proposal_id}/comments", { ...request, body: { text } });
    }
    return "";
  } catch (error) {
    if (!hasCode(error, "already_decided", "expired")) throw error;
    return args ? TOO_LATE : "";
  }
}

export async function firstRevision(http: Http, proposal: Proposal): Promise<Proposal> {
  while (proposal.supersedes) proposal = await get(http, proposal.supersedes);
  return proposal;
}

/** The arguments that only the action added. What the model first sent is no longer known, so Signoff is asked. */
export async function defaultsOf(http: Http, first: Proposal, { schema }: Parameters): Promise<JsonObject> {
  const args = knownTo(schema, first.args);
  if (same(args, first.args) || first.run_by !== "requester") return {};
  const body = { action: first.action, args, reason: first.reason, on_behalf_of: first.on_behalf_of };
  try {
    return besides((await http.fetch("POST /v1/check", { body })).args, args);
  } catch (error) {
    if (!(error instanceof SignoffError) || error.code === "unavailable") throw error;
    return {}; // The tool then refuses the arguments that it doesn't know.
  }
}
