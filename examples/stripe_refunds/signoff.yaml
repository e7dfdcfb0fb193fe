# Refunds through a Stripe-style API. There is no Python here: Signoff makes the requests itself.
policy: policy.yaml
people:
  lead: {roles: [support_lead]}
  manager: {roles: [operator]}
services:
  agent: {}

apis:
  payments:
    base_url: ${PAYMENTS_URL}
    auth:
      bearer: ${PAYMENTS_KEY}
    encoding: form
    idempotency_header: Idempotency-Key
    keys_last: 24h # after that, a repeated key would pay again
    # These are refused before anything is done. A 500 is neither: the provider replays it for the same key,
    # whether or not the refund was made, so only the lookup can tell. Nor is a 409, which means "in progress".
    failed: status in [400, 401, 402, 403, 404] and body.error.type != "idempotency_error"

actions:
  refund:
    args:
      type: object
      required: [charge, amount]
      additionalProperties: false
      properties:
        charge: {type: string, pattern: "^ch_[A-Za-z0-9]+$"}
        amount: {type: integer, minimum: 1, description: In the charge's currency and its minor units.}
        reason: {enum: [duplicate, fraudulent, requested_by_customer]}
        currency: {type: string, default: usd}
    facts:
      type: object
      required: [refundable, disputed]
      properties:
        refundable: {type: integer}
        disputed: {type: boolean}
    money: {amount: currency, amount_refunded: currency, refundable: currency}
    currency_exponents: {ISK: 2, MGA: 0} # Stripe's minor units of these differ from ISO 4217's
    idempotent: true
    retry_for: 10s # a replayed 500 never changes, so there is little point in more
    rest:
      api: payments
      url: /v1/refunds
      body:
        charge: charge
        amount: amount
        reason: reason
        metadata: {signoff: idempotency_key} # so that the lookup knows ours from any other
      succeeded: status == 200 and body.status in ["succeeded", "pending"]
      inspect:
        get: /v1/charges/{charge}
        let:
          refundable: body.amount - body.amount_refunded
        refuse:
          - when: body.currency != currency
            message: the charge is in {body.currency}
          - when: amount > refundable
            message: only {refundable} of the charge is left
        resource: "{charge}"
        version: body.amount_refunded
        facts: {refundable: refundable, disputed: body.disputed}
        summary: Refund on {charge}
        system: payments
        diff:
          - {field: amount_refunded, before: body.amount_refunded, after: body.amount_refunded + amount}
        records: {amount: body.amount, description: body.description}
        reversible: false
      lookup:
        get: /v1/refunds?charge={charge}&limit=100
        let:
          ours: body.data.filter(r, has(r.metadata.signoff) and r.metadata.signoff == idempotency_key)
        applied: ours.exists(r, r.status in ["succeeded", "pending"])
        final: ours.exists(r, r.status in ["failed", "canceled"])
        result: ours[0]
