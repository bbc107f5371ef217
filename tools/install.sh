#!/usr/bin/env bash
# Installs the named system programs, if they are missing, with this machine's package manager.
set -euo pipefail

is_present() {
  case $1 in
    cc) command -v cc ;;
    venv) python3 -c 'import ensurepip, venv' ;;
    postgres) command -v initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' || compgen -G '/usr/pgsql-*/bin/initdb' ||
      compgen -G '/opt/homebrew/opt/postgresql*/bin/initdb' || compgen -G '/usr/local/opt/postgresql*/bin/initdb' ;;
    mariadb) PATH=$PATH:/usr/sbin:/usr/libexec command -v mariadbd ;;
    pgbouncer) PATH=$PATH:/usr/sbin command -v pgbouncer ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

packages_for() {
  case $1:$2 in
    apt-get:cc) echo build-essential ;;
    apt-get:venv) echo python3-venv ;;
    apt-get:postgres) echo postgresql ;;
    apt-get:mariadb) echo mariadb-server-core mariadb-client-core ;;
    apt-get:java) echo default-jre-headless ;;
    dnf:java) echo java-latest-openjdk-headless ;;
    brew:java) echo openjdk ;;
    dnf:cc) echo gcc ;;
    dnf:venv) echo python3-pip ;;
    dnf:postgres) echo postgresql-server ;;
    dnf:mariadb) echo mariadb-server ;;
    brew:venv) echo python ;;
    brew:postgres) echo postgresql@17 ;;
    brew:npm) echo node ;;
    *) echo "$2" ;;
  esac
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

missing=()
for program in "$@"; do
  is_present "$program" || missing+=("$program")
done
[ ${#missing[@]} -gt 0 ] || exit 0

for manager in apt-get dnf brew ''; do
  command -v "$manager" >/dev/null && break
done
if [ -z "$manager" ]; then
  echo "Install these and try again: ${missing[*]}" >&2
  exit 1
fi

packages=()
for program in "${missing[@]}"; do
  read -ra names <<<"$(packages_for "$manager" "$program")"
  packages+=("${names[@]}")
done
echo "Installing ${packages[*]} with $manager" >&2
case $manager in
  apt-get)
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
    ;;
  dnf) as_root dnf install -y "${packages[@]}" ;;
  brew) brew install "${packages[@]}" ;;
esac
