#!/bin/sh
# variant: inaccessible-node
# fails: not-recovered
# vCenter is quiet, but nobody can attach a volume.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
stop_csi
remove_cause
restart_vpxd
