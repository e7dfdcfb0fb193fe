// Generated from /openapi.json by `npm run generate`. Don't edit it.

export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        Absence: {
            id: string;
            person: string;
            delegate: string | null;
            starts_at: string;
            ends_at: string;
            by: string;
        };
        AbsenceList: {
            items: components["schemas"]["Absence"][];
        };
        Check: {
            effect: string;
            explanation: string;
            rule: string | null;
            policy_version: string | null;
            level: string | null;
            needs: components["schemas"]["Need"][];
            args: { [key: string]: unknown };
            inspection: { [key: string]: unknown } | null;
            rules: components["schemas"]["RuleTrial"][];
        };
        Claimed: {
            id: string;
            kind: string;
            status: string;
            final: boolean;
            explanation: string;
            action: string;
            args: { [key: string]: unknown };
            digest: string | null;
            requester: string;
            on_behalf_of: string | null;
            reason: string;
            evidence: (string | { [key: string]: unknown })[];
            confidence: number | null;
            doubt: string | null;
            alternatives: { [key: string]: unknown }[];
            level: string | null;
            over_budget: boolean;
            choices: { [key: string]: unknown }[] | null;
            reference: string | null;
            run_by: string;
            inspection: { [key: string]: unknown } | null;
            effect: string | null;
            rule: string | null;
            policy_version: string | null;
            approver_roles: string[];
            quorum: number;
            needs: components["schemas"]["Need"][];
            votes: components["schemas"]["Vote"][];
            editors: string[];
            adjusters: string[];
            adjustable: { [key: string]: string };
            review_by: string | null;
            feedback: components["schemas"]["Feedback"] | null;
            received_at: string;
            expires_at: string;
            ended_at: string | null;
            result: unknown;
            supersedes: string | null;
            superseded_by: string | null;
            parent: string | null;
            children: string[];
            steps: components["schemas"]["Step"][];
            erased_at?: string | null;
            held_for?: string | null;
            comments?: components["schemas"]["Comment"][];
            needs_reply?: boolean;
            lapsed_votes?: components["schemas"]["Vote"][];
            passkey_required?: boolean;
            grant_offer?: components["schemas"]["GrantOffer"] | null;
            granted_on?: string | null;
            granted_by?: string[];
            chosen_by?: string | null;
            permit: string;
            report_by: string;
            call: { [key: string]: unknown };
        };
        Comment: {
            by: string;
            text: string;
            needs_reply: boolean;
            at: string;
        };
        Difference: {
            proposal: components["schemas"]["Proposal"];
            live: components["schemas"]["Verdict"];
            shadow: components["schemas"]["Verdict"];
        };
        Event: {
            id: string;
            proposal_id: string;
            type: string;
            at: string;
            actor: string;
            door: string | null;
            data: { [key: string]: unknown };
        };
        EventList: {
            items: components["schemas"]["Event"][];
        };
        EventPage: {
            items: components["schemas"]["Event"][];
            next_cursor: string;
        };
        Feedback: {
            right: boolean;
            by: string;
            at: string;
            comment: string | null;
        };
        FieldProblem: {
            field: string;
            message: string;
        };
        Grant: {
            id: string;
            proposal_id: string;
            requester: string;
            covers: string;
            given_by: string[];
            expires_at: string;
            used: number;
            count: number;
        };
        GrantList: {
            items: components["schemas"]["Grant"][];
        };
        GrantOffer: {
            covers: string;
            at_most: string;
            count: number;
        };
        HTTPValidationError: {
            detail?: components["schemas"]["ValidationError"][];
        };
        Money: {
            fields?: { [key: string]: string };
            currency_exponents?: { [key: string]: number };
        };
        MoneyList: {
            actions: {
                [key: string]: components["schemas"]["Money"];
            };
        };
        Need: {
            stage: number;
            open: boolean;
            roles: string[];
            people: string[];
            quorum: number;
            approved_by: string[];
        };
        Pause: {
            action: string | null;
            requester: string | null;
            reason: string | null;
            by: string;
            at: string;
        };
        PauseList: {
            items: components["schemas"]["Pause"][];
        };
        Permit: {
            permit: string;
            proposal_id: string;
            action: string;
            args: { [key: string]: unknown };
            idempotency_key: string;
            expected_version: number | string | null;
            not_after: string;
            report_by: string;
        };
        Precedent: {
            proposal_id: string;
            action: string;
            args: { [key: string]: unknown };
            summary: string | null;
            requester: string;
            decision: string;
            by: string[];
            comment: string | null;
            changed_to: { [key: string]: unknown } | null;
            right: boolean | null;
            received_at: string;
        };
        PrecedentList: {
            items: components["schemas"]["Precedent"][];
        };
        Problem: {
            type?: string;
            title: string;
            status: number;
            code: string;
            detail: string;
            errors?: components["schemas"]["FieldProblem"][];
            proposal?: components["schemas"]["Proposal"] | null;
        };
        Proposal: {
            id: string;
            kind: string;
            status: string;
            final: boolean;
            explanation: string;
            action: string;
            args: { [key: string]: unknown };
            digest: string | null;
            requester: string;
            on_behalf_of: string | null;
            reason: string;
            evidence: (string | { [key: string]: unknown })[];
            confidence: number | null;
            doubt: string | null;
            alternatives: { [key: string]: unknown }[];
            level: string | null;
            over_budget: boolean;
            choices: { [key: string]: unknown }[] | null;
            reference: string | null;
            run_by: string;
            inspection: { [key: string]: unknown } | null;
            effect: string | null;
            rule: string | null;
            policy_version: string | null;
            approver_roles: string[];
            quorum: number;
            needs: components["schemas"]["Need"][];
            votes: components["schemas"]["Vote"][];
            editors: string[];
            adjusters: string[];
            adjustable: { [key: string]: string };
            review_by: string | null;
            feedback: components["schemas"]["Feedback"] | null;
            received_at: string;
            expires_at: string;
            ended_at: string | null;
            result: unknown;
            supersedes: string | null;
            superseded_by: string | null;
            parent: string | null;
            children: string[];
            steps: components["schemas"]["Step"][];
            erased_at?: string | null;
            held_for?: string | null;
            comments?: components["schemas"]["Comment"][];
            needs_reply?: boolean;
            lapsed_votes?: components["schemas"]["Vote"][];
            passkey_required?: boolean;
            grant_offer?: components["schemas"]["GrantOffer"] | null;
            granted_on?: string | null;
            granted_by?: string[];
            chosen_by?: string | null;
        };
        ProposalPage: {
            items: components["schemas"]["Proposal"][];
            next_cursor: string | null;
        };
        Question: {
            id: string;
            kind: string;
            status: string;
            final: boolean;
            explanation: string;
            action: string;
            args: { [key: string]: unknown };
            digest: string | null;
            requester: string;
            on_behalf_of: string | null;
            reason: string;
            evidence: (string | { [key: string]: unknown })[];
            confidence: number | null;
            doubt: string | null;
            alternatives: { [key: string]: unknown }[];
            level: string | null;
            over_budget: boolean;
            choices: { [key: string]: unknown }[] | null;
            reference: string | null;
            run_by: string;
            inspection: { [key: string]: unknown } | null;
            effect: string | null;
            rule: string | null;
            policy_version: string | null;
            approver_roles: string[];
            quorum: number;
            needs: components["schemas"]["Need"][];
            votes: components["schemas"]["Vote"][];
            editors: string[];
            adjusters: string[];
            adjustable: { [key: string]: string };
            review_by: string | null;
            feedback: components["schemas"]["Feedback"] | null;
            received_at: string;
            expires_at: string;
            ended_at: string | null;
            result: unknown;
            supersedes: string | null;
            superseded_by: string | null;
            parent: string | null;
            children: string[];
            steps: components["schemas"]["Step"][];
            erased_at?: string | null;
            held_for?: string | null;
            comments?: components["schemas"]["Comment"][];
            needs_reply?: boolean;
            lapsed_votes?: components["schemas"]["Vote"][];
            passkey_required?: boolean;
            grant_offer?: components["schemas"]["GrantOffer"] | null;
            granted_on?: string | null;
            granted_by?: string[];
            chosen_by?: string | null;
            question: string;
            role: string;
            options: { [key: string]: unknown }[];
            suggestion: string | null;
            blocking: boolean;
            answer: {
                [key: string]: string | null;
            } | null;
            answered_by: string | null;
            follow_up: string | null;
        };
        RuleTrial: {
            rule: string;
            effect: string;
            outcome: string;
            why: string;
        };
        ShadowPage: {
            policy_version: string | null;
            compared: number;
            different: number;
            items: components["schemas"]["Difference"][];
            next_cursor: string | null;
        };
        Step: {
            action: string;
            args: { [key: string]: unknown };
            status: string;
            proposal_id: string | null;
        };
        ThresholdList: {
            items: components["schemas"]["Thresholds"][];
        };
        ThresholdMove: {
            at: string;
            by: string;
            cause: string;
            before: { [key: string]: number };
            after: { [key: string]: number };
        };
        Thresholds: {
            action: string;
            requester: string;
            configured: { [key: string]: number };
            present: { [key: string]: number };
            samples: number;
            confident_but_wrong: number;
            doubtful_but_right: number;
            moves: components["schemas"]["ThresholdMove"][];
        };
        ValidationError: {
            loc: (string | number)[];
            msg: string;
            type: string;
            input?: unknown;
            ctx?: Record<string, never>;
        };
        Verdict: {
            effect: string;
            rule: string | null;
            asks: string[];
        };
        Vote: {
            approver: string;
            decision: string;
            at: string;
            door: string | null;
            comment: string | null;
            acting_for: string | null;
            option: string | null;
            grant_for?: string | null;
        };
        Routes: {
            "POST /v1/proposals": {
                body: {
                    action: string;
                    args: { [key: string]: unknown };
                    on_behalf_of?: string | null;
                    reference?: string | null;
                    reason: string;
                    evidence?: (string | { [key: string]: unknown })[] | null;
                    confidence?: number | null;
                    doubt?: string | null;
                    alternatives?: {
                        label: string;
                        args?: { [key: string]: unknown } | null;
                    }[] | null;
                    claim?: boolean;
                };
                answer: components["schemas"]["Claimed"] | components["schemas"]["Proposal"];
            };
            "GET /v1/proposals": {
                query: {
                    status?: string[] | null;
                    action?: string;
                    cursor?: string;
                    limit?: number;
                    key?: string | null;
                };
                answer: components["schemas"]["ProposalPage"];
            };
            "GET /v1/proposals/{proposal_id}": {
                query: {
                    wait?: number;
                    until?: "final" | "approved";
                    questions?: boolean;
                };
                answer: components["schemas"]["Proposal"];
            };
            "GET /v1/proposals/{proposal_id}/events": {
                answer: components["schemas"]["EventList"];
            };
            "POST /v1/proposals/{proposal_id}/decisions": {
                body: {
                    decision: "approve" | "reject";
                    digest: string;
                    comment?: string | null;
                    grant_for?: string | null;
                };
                answer: components["schemas"]["Proposal"];
            };
            "POST /v1/proposals/{proposal_id}/comments": {
                body: {
                    text: string;
                    needs_reply?: boolean;
                };
                answer: components["schemas"]["Proposal"];
            };
            "POST /v1/proposals/{proposal_id}/retraction": {
                body: {
                    comment?: string | null;
                };
                answer: components["schemas"]["Proposal"];
            };
            "POST /v1/proposals/{proposal_id}/revisions": {
                body: {
                    digest: string | null;
                    args: { [key: string]: unknown };
                    comment?: string | null;
                };
                answer: components["schemas"]["Proposal"];
            };
            "POST /v1/proposals/{proposal_id}/withdrawal": {
                body: {
                    comment?: string | null;
                };
                answer: components["schemas"]["Proposal"];
            };
            "POST /v1/proposals/{proposal_id}/settlement": {
                body: {
                    applied: boolean;
                    comment: string;
                };
                answer: components["schemas"]["Proposal"];
            };
            "POST /v1/proposals/{proposal_id}/claim": {
                answer: components["schemas"]["Permit"];
            };
            "POST /v1/proposals/{proposal_id}/report": {
                body: {
                    permit: string;
                    outcome: "succeeded" | "failed" | "unknown" | "errored" | "stale";
                    result?: unknown;
                };
                answer: components["schemas"]["Proposal"];
            };
            "POST /v1/questions": {
                body: {
                    question: string;
                    role: string;
                    options?: {
                        label: string;
                        args?: { [key: string]: unknown } | null;
                        id?: string | null;
                        action?: string | null;
                    }[] | null;
                    suggestion?: string | null;
                    blocking?: boolean;
                    on_behalf_of?: string | null;
                    reference?: string | null;
                    reason: string;
                    evidence?: (string | { [key: string]: unknown })[] | null;
                    confidence?: number | null;
                };
                answer: components["schemas"]["Question"];
            };
            "GET /v1/questions/{proposal_id}": {
                query: {
                    wait?: number;
                };
                answer: components["schemas"]["Question"];
            };
            "POST /v1/questions/{proposal_id}/answer": {
                body: {
                    option?: string | null;
                    text?: string | null;
                    digest?: string | null;
                };
                answer: components["schemas"]["Question"];
            };
            "POST /v1/plans": {
                body: {
                    steps: {
                        action: string;
                        args: { [key: string]: unknown };
                    }[];
                    on_behalf_of?: string | null;
                    reference?: string | null;
                    reason: string;
                    evidence?: (string | { [key: string]: unknown })[] | null;
                    confidence?: number | null;
                };
                answer: components["schemas"]["Proposal"];
            };
            "POST /v1/notices": {
                body: {
                    message: string;
                    role: string;
                    on_behalf_of?: string | null;
                    reference?: string | null;
                };
                answer: components["schemas"]["Proposal"];
            };
            "GET /v1/events": {
                query: {
                    cursor?: string;
                    limit?: number;
                    wait?: number;
                };
                answer: components["schemas"]["EventPage"];
            };
            "GET /v1/pauses": {
                answer: components["schemas"]["PauseList"];
            };
            "POST /v1/pauses": {
                body: {
                    action?: string | null;
                    requester?: string | null;
                    reason?: string | null;
                };
                answer: components["schemas"]["PauseList"];
            };
            "DELETE /v1/pauses": {
                query: {
                    action?: string | null;
                    requester?: string | null;
                };
                answer: components["schemas"]["PauseList"];
            };
            "GET /v1/absences": {
                answer: components["schemas"]["AbsenceList"];
            };
            "POST /v1/absences": {
                body: {
                    starts?: string | null;
                    ends: string;
                    delegate?: string | null;
                    person?: string | null;
                };
                answer: components["schemas"]["Absence"];
            };
            "DELETE /v1/absences/{absence_id}": {
                answer: components["schemas"]["AbsenceList"];
            };
            "POST /v1/proposals/{proposal_id}/feedback": {
                body: {
                    right: boolean;
                    comment?: string | null;
                };
                answer: components["schemas"]["Proposal"];
            };
            "GET /v1/reviews": {
                query: {
                    cursor?: string;
                    limit?: number;
                };
                answer: components["schemas"]["ProposalPage"];
            };
            "GET /v1/precedents": {
                query: {
                    action?: string;
                    limit?: number;
                };
                answer: components["schemas"]["PrecedentList"];
            };
            "GET /v1/thresholds": {
                query: {
                    action?: string | null;
                    requester?: string | null;
                };
                answer: components["schemas"]["ThresholdList"];
            };
            "DELETE /v1/thresholds": {
                query: {
                    action?: string | null;
                    requester?: string | null;
                };
                answer: components["schemas"]["ThresholdList"];
            };
            "GET /v1/grants": {
                answer: components["schemas"]["GrantList"];
            };
            "DELETE /v1/grants/{grant_id}": {
                answer: components["schemas"]["GrantList"];
            };
            "POST /v1/check": {
                body: {
                    action: string;
                    args: { [key: string]: unknown };
                    on_behalf_of?: string | null;
                    reference?: string | null;
                    reason: string;
                    evidence?: (string | { [key: string]: unknown })[] | null;
                    confidence?: number | null;
                    doubt?: string | null;
                    alternatives?: {
                        label: string;
                        args?: { [key: string]: unknown } | null;
                    }[] | null;
                };
                answer: components["schemas"]["Check"];
            };
            "GET /v1/shadow": {
                query: {
                    cursor?: string;
                    limit?: number;
                };
                answer: components["schemas"]["ShadowPage"];
            };
            "GET /v1/money": {
                answer: components["schemas"]["MoneyList"];
            };
            "GET /v1/report": {
                query: {
                    since?: string;
                    until?: string;
                    action?: string;
                    person?: string;
                };
            };
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
