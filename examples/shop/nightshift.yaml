version: 1
name: shop
schedule: cron(0 2 * * ? *)
timezone: Asia/Tokyo

# `make deploy ENV=prod` deploys this once it holds your own account and warehouse.
environments:
  prod:
    account: "123456789012"
    region: ap-northeast-1
    warehouse: {workgroup: dw, database: dw, secret: dw/etl}
    alerts: {email: data@example.com}
