#!/bin/sh
# Becomes the program in the platform package, so that signals reach it and no Node.js has to start.

# A subshell, so that its variables cannot replace those of the user's environment.
# `command -p` ignores PATH, which npx begins with the project's own node_modules/.bin.
find_program() (
  script=$(command -p readlink -f -- "$0")
  machine=$(command -p uname -m)
  case $machine in
    x86_64) package=lockstep-agent-linux-x64 ;;
    aarch64) package=lockstep-agent-linux-arm64 ;;
    *) echo "Lockstep has no package for $machine. Build it from source." >&2 && exit 1 ;;
  esac
  for modules in "${script%/*}/node_modules" "${script%/*/*}"; do
    if [ -x "$modules/$package/bin/lockstep" ]; then
      printf %s "$modules/$package/bin/lockstep"
      exit
    fi
  done
  echo "The package $package is missing. Install it with lockstep-agent, without" \
    "--omit=optional. It needs glibc, so it does not install on Alpine." >&2
  exit 1
)

lockstep_program=$(find_program) && exec "$lockstep_program" "$@"
