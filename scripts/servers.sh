#!/usr/bin/env bash
# Starts or stops the real database servers that the tests run against. They
# live under .servers/ and listen on loopback only. Their URLs go to
# .servers/env, where the tests find them.
#
# To test against a Cassandra of your own, set LOCKSTEP_TEST_CASSANDRA to the URL
# of a keyspace on it. The tests create and drop other keyspaces beside that one.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."

start() {
  local cassandra=${LOCKSTEP_TEST_CASSANDRA:-} address
  if [[ -z $cassandra ]]; then
    address=$(scripts/cassandra/node.sh start .servers/cassandra)
    cassandra=$(go run ./scripts/cassandra/setup keyspace "$address")
    echo "Cassandra answers at $cassandra"
  else
    echo "Using the Cassandra that LOCKSTEP_TEST_CASSANDRA names"
  fi
  # A URL can hold a password, and a test may be reading the file.
  (umask 077 && echo "LOCKSTEP_TEST_CASSANDRA=$cassandra" >.servers/env.new)
  mv .servers/env.new .servers/env
}

stop() {
  rm -f .servers/env
  scripts/cassandra/node.sh stop .servers/cassandra
}

case ${1:-} in
start | stop)
  mkdir -p .servers
  if command -v flock >/dev/null; then
    exec 9>.servers/lock
    flock 9
  fi
  # A server that inherited the lock would hold it for as long as it ran.
  "$1" 9>&-
  ;;
*)
  echo "usage: $0 start|stop" >&2
  exit 2
  ;;
esac
