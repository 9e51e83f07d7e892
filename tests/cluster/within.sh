#!/bin/sh
# Runs a command in a network of its own, which has a loopback and the cluster's node address.
# The test cluster trusts whoever can reach it, so it starts nowhere else.
set -eu
# shellcheck disable=SC2016
exec unshare --net sh -c 'ip link set lo up && ip address add 10.99.0.1/32 dev lo &&
  LOCKSTEP_TEST_CLUSTER=1 exec "$@"' sh "$@"
