#!/usr/bin/env bash
# Unpacks Debian packages, and those they need, as DIR/usr:
#
#   unpack.sh DIR PACKAGE...
#
# Installing them would take root and apt's lock, and could start a system service.
set -euo pipefail

dir=$1
shift
mkdir -p "$dir"/apt/{lists,archives}/partial
apt=(apt-get -qq -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::lists="$dir/apt/lists" -o Dir::Cache="$dir/apt")
"${apt[@]}" update >&2 || true
"${apt[@]}" install --download-only --no-install-recommends "$@" >&2
for deb in "$dir"/apt/archives/*.deb; do
  dpkg-deb --extract "$deb" "$dir/apt/files"
done
mv "$dir/apt/files/usr" "$dir/usr"
rm -rf "$dir/apt"
