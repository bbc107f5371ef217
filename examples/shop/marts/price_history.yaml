description: Each price that a product has had, and when.
materialized: history
key: product_id
untracked: name
