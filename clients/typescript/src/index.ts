// The public names of `signoff-client`.
export type { GateOptions } from "./connection.js";
export { GuardError, NotDone, SignoffError } from "./errors.js";
export { Gate, type GuardOptions, type ProposeOptions, type WaitOptions } from "./gate.js";
export type {
  Acknowledged,
  EventPage,
  Permit,
  Proposal,
  ProposalEvent,
  ProposalPage,
  Question,
} from "./views.js";
export { verifyWebhook, type WebhookEvent } from "./webhooks.js";
