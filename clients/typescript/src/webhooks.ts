// Check that a webhook came from Signoff.
import { Webhook } from "standardwebhooks";
import { describe, SignoffError } from "./errors.js";
import type { ProposalEvent } from "./views.js";

/** A CloudEvent. It may arrive more than once and out of order, so deduplicate on `id`. */
export interface WebhookEvent {
  specversion: string;
  id: string;
  source: string;
  type: string;
  /** The proposal's id. */
  subject: string;
  time: string;
  datacontenttype: string;
  data: ProposalEvent;
}

/**
 * Give the event, or throw `unverified` if its signature is wrong or more than five minutes from now.
 *
 * `body` is the request's body exactly as it arrived, not parsed.
 */
export function verifyWebhook(
  body: string | Uint8Array,
  headers: Headers | Record<string, string | string[] | undefined>,
  secret: string,
): WebhookEvent {
  const webhook = new Webhook(secret);
  const entries = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  const named = Object.fromEntries(entries.map(([name, value]) => [name, [value].flat().join(" ")]));
  try {
    return webhook.verify(body, named) as WebhookEvent;
  } catch (error) {
    throw new SignoffError("unverified", `The webhook can't be verified: ${describe(error)}`);
  }
}
