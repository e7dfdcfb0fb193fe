// Names for the API's generated types. Later releases may add fields and statuses.
import type { components } from "./openapi.js";

type Schemas = components["schemas"];

export type Routes = Schemas["Routes"];
export type JsonObject = Record<string, unknown>;
export type Problem = Schemas["Problem"];

/** A proposal as the ledger has it now. Only the status `succeeded` means that the effect happened. */
export type Proposal = Schemas["Proposal"];
/** The proposal after a message. If it isn't `counted`, the message is durable but may still be refused. */
export type Acknowledged = Proposal & { counted: boolean };
/** Only the status `answered` means that a person has answered. */
export type Question = Schemas["Question"];
/** Leave to run the action once, with these arguments. Report the outcome before `report_by`. */
export type Permit = Schemas["Permit"];
export type ProposalPage = Schemas["ProposalPage"];
export type ProposalEvent = Schemas["Event"];
export type EventPage = Schemas["EventPage"];
export type ReportedOutcome = Routes["POST /v1/proposals/{proposal_id}/report"]["body"]["outcome"];
