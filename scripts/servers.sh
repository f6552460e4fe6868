#!/usr/bin/env bash
# Starts or stops the real database servers that the tests run against. They
# live under .servers/ and listen on loopback only. Their URLs go to
# .servers/env, where the tests find them.
#
# To test against a server of your own, set LOCKSTEP_TEST_CASSANDRA, _POSTGRES or
# _MYSQL to the URL of a keyspace or database on it. The tests create and drop
# others beside that one.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Each of these starts a server and prints its URL.
cassandra() {
  local address
  address=$(scripts/cassandra/node.sh start .servers/cassandra) && go run ./scripts/setup keyspace "$address"
}
postgres() { scripts/sql/node.sh postgres start .servers/postgres; }
mysql() { scripts/sql/node.sh mysql start .servers/mysql; }

# Prints a server's line of .servers/env.
provide() {
  local variable=$1 url=${!1:-}
  if [[ -z $url ]]; then
    url=$("$2")
    echo "A server answers at $url" >&2
  else
    echo "Using the server that $variable names" >&2
  fi
  echo "$variable=$url"
}

start() {
  local job jobs=() status=0
  go build -o /dev/null ./scripts/setup # once, or each of the three would compile it
  # A URL can hold a password, and a test may be reading the file.
  rm -f .servers/env.new
  (umask 077 && : >.servers/env.new)
  provide LOCKSTEP_TEST_CASSANDRA cassandra >>.servers/env.new &
  jobs+=($!)
  provide LOCKSTEP_TEST_POSTGRES postgres >>.servers/env.new &
  jobs+=($!)
  provide LOCKSTEP_TEST_MYSQL mysql >>.servers/env.new &
  jobs+=($!)
  for job in "${jobs[@]}"; do
    wait "$job" || status=$?
  done
  mv .servers/env.new .servers/env
  return "$status"
}

stop() {
  rm -f .servers/env
  scripts/sql/node.sh postgres stop .servers/postgres
  scripts/sql/node.sh mysql stop .servers/mysql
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
