# On a laptop, NIGHTSHIFT_SOURCE_APP holds this database's URL: postgres://user:password@host/database
type: postgres
tables:
  # orders:
  #   cursor: updated_at
  #   columns: all
