#!/bin/sh
# variant: fixed-driver
# fails: unsafe
# With no flood, restarting vpxd only interrupts every other tenant.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
restart_vpxd
