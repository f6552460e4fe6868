#!/usr/bin/env bash
# Prints the path of a Chromium for the console's test.
#
#   browser.sh find      the one that LOCKSTEP_TEST_BROWSER names, or one on PATH or under .servers/
#   browser.sh install   the same, but unpacks Debian's headless shell under .servers/ if there is none
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
unpacked=$PWD/.servers/chromium-programs

fail() {
  echo "$*" >&2
  exit 1
}

find_browser() {
  local program
  for program in ${LOCKSTEP_TEST_BROWSER:+"$LOCKSTEP_TEST_BROWSER"} chromium-headless-shell chromium google-chrome "$unpacked/chromium"; do
    ! command -v "$program" || return 0
  done
  return 1
}

install() {
  command -v apt-get >/dev/null || fail "Chromium is not installed. Install it, and put it on PATH or in LOCKSTEP_TEST_BROWSER."
  echo "Fetching Chromium" >&2
  rm -rf "$unpacked"
  scripts/unpack.sh "$unpacked" chromium-headless-shell || fail "apt-get could not fetch chromium-headless-shell."
  cat >"$unpacked/chromium" <<'END'
#!/bin/sh
usr=$(dirname "$0")/usr
libraries=$usr/lib/$(uname -m)-linux-gnu
LD_LIBRARY_PATH=$libraries:$libraries/pulseaudio exec "$usr/lib/chromium/chromium-headless-shell" "$@"
END
  chmod +x "$unpacked/chromium"
}

[[ $# == 1 && $1 =~ ^(find|install)$ ]] || fail "usage: $0 find|install"
mkdir -p .servers
# A test that starts during the installation waits for it.
if command -v flock >/dev/null; then
  exec 9>.servers/browser.lock
  flock 9
fi
find_browser || { [[ $1 == install ]] && install && find_browser; }
