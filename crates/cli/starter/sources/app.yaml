# On a laptop, NIGHTSHIFT_SOURCE_APP holds this database's URL: postgres://user:password@host/database
# `nightshift discover app >> sources/app.yaml` then adds its tables.
type: postgres
