description: One row an order. A night works out only the orders that are new or have changed.
materialized: incremental
key: order_id
columns:
  hours_to_settle: {description: From placing to shipping or cancelling. NULL while it is open.}
checks:
  - unique: order_id
  - relationships: {customer_id: original.customers.id}
