#!/usr/bin/env bash
# Two nights of the example shop, in a scratch folder that is removed afterwards.
set -euo pipefail

scratch=$(mktemp -d)
export NIGHTSHIFT_STATE_DIR=$scratch/.nightshift
unset NIGHTSHIFT_SOURCE_SHOP
trap 'nightshift local down --delete; rm -rf "$scratch"' EXIT
cd "$scratch"

step() {
  printf '\n== %s\n$ nightshift %s\n' "$1" "${*:2}"
  nightshift "${@:2}"
}

step 'A new project' init --example shop
step 'The local stack' local up
step 'The first night loads everything' run
step 'A day passes in the shop' local feed shop seeds/next_day.sql
step 'The second night loads what changed' run
step 'The morning' sql 'SELECT * FROM mart.category_sales ORDER BY revenue DESC'
echo
