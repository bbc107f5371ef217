# Without NIGHTSHIFT_SOURCE_SHOP, the local stack makes this database from seeds/shop.sql.
type: postgres
defaults:
  columns: all
  cursor: updated_at
tables:
  orders:
    cursor: [updated_at, created_at]  # updated_at is NULL until an order changes
    loaded_at: true                   # for the incremental mart
  order_items:
    cursor: created_at
  customers:
    columns:                          # an allow-list: the phone number stays behind
      id: keep
      region: keep
      email: hash
      updated_at: keep
  products:
    mode: replace
