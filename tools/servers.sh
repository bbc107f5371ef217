#!/usr/bin/env bash
# Runs the tests of the extractor and of the log on other servers, from conda-forge: tools/servers.sh mysql=8.0 postgresql=12
set -euo pipefail

# For root, PostgreSQL runs as `nobody`, who cannot read root's home.
folder=${NIGHTSHIFT_SERVERS:-/var/tmp/nightshift-servers-$(id -u)}
mkdir -p "$folder"
[ -O "$folder" ] || { echo "$folder is somebody else's. Name another in NIGHTSHIFT_SERVERS" >&2; exit 1; }
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

for server in "$@"; do
  home=$folder/${server/=/-}
  case $server in
    mysql=*) packages=("mysql-server=${server#*=}" "mysql-client=${server#*=}") engine=MYSQL other=postgres ;;
    *) packages=("$server" tzdata) engine=POSTGRES other=mysql ;;
  esac
  if [ ! -e "$home/installed" ]; then
    if [ -z "$conda" ] || ! "$conda" create --quiet --yes --prefix "$home" --override-channels --channel conda-forge "${packages[@]}" >/dev/null; then
      echo "SKIPPED the tests on $server: it takes micromamba, mamba or conda, and conda-forge's build of it" >&2
      continue
    fi
    touch "$home/installed"
  fi
  echo "On $server" >&2
  # The round trip needs the stand-in, which takes a recent PostgreSQL.
  env "NIGHTSHIFT_TEST_${engine}_BIN=$home/bin" cargo test --locked --workspace --test extract -- --skip "$other" --skip round_trip ${ONLY:+"$ONLY"}
  [ -n "${ONLY:-}" ] || env "NIGHTSHIFT_TEST_${engine}_BIN=$home/bin" cargo test --locked --workspace --test model -- --skip "($other)" log::
done
