#!/usr/bin/env bash
# pgbench.sh create | pgbench.sh TRANSACTIONS
#
# Starts PostgreSQL on a private socket, runs pgbench against it, and stops it. Two can run at once.
set -euo pipefail

# PostgreSQL refuses to be root.
((EUID != 0)) || exec unshare --map-user=1 --map-group=1 "$0" "$@"
PATH=$(pg_config --bindir):$PATH

# bench FOLDER PGBENCH-OPTION...
bench() {
  local folder=$PWD/$1 line
  coproc exec postgres -D "$folder" -k "$folder" -c listen_addresses= -c fsync=off -c autovacuum=off 2>&1
  local server=$!
  until [[ ${line-} == *"ready to accept"* ]]; do read -ru "${COPROC[0]}" line; done
  pgbench -h "$folder" "${@:2}" postgres
  kill -INT "$server"
  wait "$server"
}

if [[ $1 == create ]]; then
  initdb --no-sync --auth=trust --username=bench first
  PGUSER=bench bench first --initialize --quiet 2>&1
  cp -r first second
  exit
fi
for folder in first second; do
  exec {lock}>"$folder.lock"
  flock --nonblock "$lock" && break
done
PGUSER=bench bench "$folder" --no-vacuum --random-seed=1 --transactions="$1"
