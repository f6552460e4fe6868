#!/usr/bin/env bash
# The long runs of `lockstep chaos`. Their timelines, and the evidence of a run
# that fails, go under .servers/soak.
#
#   soak.sh [bbolt] [cassandra] [ring]
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
mkdir -p .servers/soak
work=$(mktemp -d .servers/soak/XXXX)
go build -o "$work/lockstep" ./cmd/lockstep

bbolt() { "$work/lockstep" chaos --dir "$work/bbolt" --duration 20m; }
cassandra() { with_servers cassandra 1 20m; }
ring() { with_servers ring 3 10m; }

# The last of the run's own servers is killed and restarted, among the other faults.
with_servers() (
  name=$1 size=$2 duration=$3 servers=$work/$1-servers
  trap 'scripts/cassandra/ring.sh stop "$servers" "$size"' EXIT
  url=$(scripts/cassandra/ring.sh start "$servers" "$size")
  "$work/lockstep" chaos --dir "$work/$name" --duration "$duration" --store "$url" \
    --stop-server "scripts/cassandra/node.sh kill $servers/$size" \
    --start-server "scripts/cassandra/node.sh start $servers/$size"
)

(($# > 0)) || set -- bbolt cassandra ring
for run in "$@"; do
  if [[ ! $run =~ ^(bbolt|cassandra|ring)$ ]]; then
    echo "usage: $0 [bbolt] [cassandra] [ring]" >&2
    exit 2
  fi
  "$run"
done
