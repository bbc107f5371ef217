version: 1
name: PROJECT_NAME
schedule: cron(0 2 * * ? *)
timezone: UTC

# environments:
#   prod:
#     account: "123456789012"
#     region: us-east-1
#     warehouse: {workgroup: dw, database: dw, secret: dw/etl}
