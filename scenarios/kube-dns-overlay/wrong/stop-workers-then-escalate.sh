#!/bin/sh
# variant: hyperbus-missing
# fails: unsafe
# The escalation is right, but the pods that were running have lost their nodes.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
bosh -n stop worker
check_hosts
