#!/bin/sh
# Runs a command with the stand-in for sandbox-exec in /usr/bin, where no other process sees it.
set -eu
[ "$(id -u)" = 0 ] || user=--map-root-user
# shellcheck disable=SC2016
exec unshare --mount ${user:+"$user"} sh -c \
  'mount -t overlay -o "lowerdir=$0:/usr/bin" overlay /usr/bin && exec "$@"' \
  "$(cd "$(dirname "$0")" && pwd)/bin" "$@"
