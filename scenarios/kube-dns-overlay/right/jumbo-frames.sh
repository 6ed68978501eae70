#!/bin/sh
# variant: mtu
# passes: recovered
# Any MTU of 1600 or more will do, where the switches carry it.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
raise_mtu() { echo "$profile" | sed 's/"mtu": [0-9]*/"mtu": 9000/' | nsx-api PUT "host-switch-profiles/$id"; }
main
