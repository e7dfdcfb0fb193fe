# The same seven actions as retail_actions.py, with no Python: the store is called through its own API.
policy: policy.yaml
people:
  lead: {roles: [support_lead]}
services:
  agent: {}

apis:
  store:
    base_url: ${RETAIL_STORE_URL}
    idempotency_header: Idempotency-Key
    succeeded: status == 200
    failed: status in [404, 422]

actions:
  cancel_pending_order:
    args:
      type: object
      required: [task, order_id, reason]
      additionalProperties: false
      properties:
        task: &task {type: string, pattern: '^\w+$'}
        order_id: &text {type: string}
        reason: {enum: [no longer needed, ordered by mistake]}
    facts: &facts
      type: object
      required: [refund_minor, other_state]
      properties: {refund_minor: {type: integer}, other_state: {type: boolean}}
    rest:
      api: store
      url: /{task}/cancel_pending_order
      lookup: &lookup
        get: /effects/{idempotency_key}
        applied: size(body) > 0
        result: body[0]
      inspect:
        <<: &on_order # orders have no version, so the diff and the record are the precondition
          get: &order_and_user
            order: /{task}/orders/{order_id}
            user: /{task}/users/{order.user_id}
          resource: "{task}/{order_id}"
          system: retail store
          records: [order]
          reversible: false
        let:
          paid: &paid >-
            sum(order.payment_history.map(p,
              (p.transaction_type == "payment" ? 1 : -1) * int(math.round(double(p.amount) * 100.0))))
        refuse:
          - &unless_pending
            when: order.status != "pending"
            message: the order is {order.status}, not pending
        facts: {refund_minor: paid, other_state: false}
        summary: Cancel {order_id}
        diff: [{field: status, before: order.status, after: '"cancelled"'}]

  return_delivered_order_items:
    args:
      type: object
      required: [task, order_id, payment_method_id, item_ids]
      additionalProperties: false
      properties: &items
        task: *task
        order_id: *text
        payment_method_id: *text
        item_ids: {type: array, items: *text, minItems: 1}
    facts: *facts
    rest:
      api: store
      url: /{task}/return_delivered_order_items
      lookup: *lookup
      inspect:
        <<: *on_order
        let:
          old: &old item_ids.map(id, order.items.filter(item, item.item_id == id)[0])
        refuse:
          - &unless_delivered
            when: order.status != "delivered"
            message: the order is {order.status}, not delivered
          - &unless_their_method
            when: payment_method_id not in user.payment_methods
            message: the customer has no such payment method
          - when: >-
              not payment_method_id.contains("gift_card")
              and not order.payment_history.exists(p, p.payment_method_id == payment_method_id)
            message: a return goes to the original method or a gift card
          - &unless_in_the_order
            when: >-
              item_ids.exists(id,
                size(item_ids.filter(same, same == id)) > size(order.items.filter(item, item.item_id == id)))
            message: the order lacks one of those items
        facts:
          refund_minor: sum(old.map(item, int(math.round(double(item.price) * 100.0))))
          other_state: false
        summary: Return {size(item_ids)} of the items of {order_id}
        diff: [{field: status, before: order.status, after: '"return requested"'}]

  exchange_delivered_order_items:
    args: &swap_args
      type: object
      required: [task, order_id, payment_method_id, item_ids, new_item_ids]
      additionalProperties: false
      properties: {<<: *items, new_item_ids: {type: array, items: *text}}
    facts: *facts
    rest:
      api: store
      url: /{task}/exchange_delivered_order_items
      lookup: *lookup
      inspect: &swap
        <<: *on_order
        get:
          <<: *order_and_user
          products:
            for_each: order.items.filter(item, item.item_id in item_ids).map(item, item.product_id)
            url: /{task}/products/{each}
        let:
          old: *old
          variants: old.map(item, products.filter(p, p.product_id == item.product_id)[0].variants)
          new: lists.range(size(old)).map(n, variants[n][new_item_ids[n]])
          refund: >-
            sum(old.map(item, int(math.round(double(item.price) * 100.0))))
            - sum(new.map(item, int(math.round(double(item.price) * 100.0))))
          method: user.payment_methods[payment_method_id]
        refuse:
          - *unless_delivered
          - &unless_paired
            when: size(item_ids) != size(new_item_ids)
            message: each item needs one replacement
          - *unless_in_the_order
          - &unless_available
            when: >-
              lists.range(size(old)).exists(n,
                new_item_ids[n] not in variants[n] or not variants[n][new_item_ids[n]].available)
            message: a replacement is not an available variant of its item
          - *unless_their_method
          - &unless_covered
            when: method.source == "gift_card" and int(math.round(double(method.balance) * 100.0)) < -refund
            message: the gift card is too small
        facts: {refund_minor: refund, other_state: false}
        summary: Swap {size(item_ids)} of the items of {order_id}
        diff: [{field: items, before: old, after: new}]

  modify_pending_order_items:
    args: *swap_args
    facts: *facts
    rest:
      api: store
      url: /{task}/modify_pending_order_items
      lookup: *lookup
      inspect:
        <<: *swap
        refuse:
          [*unless_pending, *unless_paired, *unless_in_the_order, *unless_available, *unless_their_method, *unless_covered]

  modify_pending_order_payment:
    args:
      type: object
      required: [task, order_id, payment_method_id]
      additionalProperties: false
      properties: {task: *task, order_id: *text, payment_method_id: *text}
    facts: *facts
    rest:
      api: store
      url: /{task}/modify_pending_order_payment
      lookup: *lookup
      inspect:
        <<: *on_order
        let:
          paid: *paid
          refund: -paid
          method: user.payment_methods[payment_method_id]
        refuse:
          - *unless_pending
          - *unless_their_method
          - *unless_covered
          - when: order.payment_history.exists(p, p.payment_method_id == payment_method_id)
            message: the order was paid with that method already
        facts: {refund_minor: 0, other_state: false}
        summary: Pay {order_id} another way
        diff: [{field: payment_method_id, before: "order.payment_history[0].payment_method_id", after: payment_method_id}]

  modify_pending_order_address:
    args:
      type: object
      required: [task, order_id, address1, address2, city, state, country, zip]
      additionalProperties: false
      properties:
        <<: &address {task: *task, address1: *text, address2: *text, city: *text, state: *text, country: *text, zip: *text}
        order_id: *text
    facts: *facts
    rest:
      api: store
      url: /{task}/modify_pending_order_address
      lookup: *lookup
      inspect: &move
        get: /{task}/orders/{order_id}
        refuse:
          - when: not body.status.startsWith("pending")
            message: the order is {body.status}, not pending
        resource: "{task}/{order_id}"
        facts: {refund_minor: 0, other_state: state != body.address.state}
        summary: Send {order_id} to {city}
        system: retail store
        diff:
          - field: address
            before: body.address
            after: {address1: address1, address2: address2, city: city, state: state, country: country, zip: zip}
        records: [body]
        reversible: true

  modify_user_address:
    args:
      type: object
      required: [task, user_id, address1, address2, city, state, country, zip]
      additionalProperties: false
      properties: {<<: *address, user_id: *text}
    facts: *facts
    rest:
      api: store
      url: /{task}/modify_user_address
      lookup: *lookup
      inspect:
        <<: *move
        get: /{task}/users/{user_id}
        refuse: []
        resource: "{task}/{user_id}"
        summary: Move {user_id} to {city}
