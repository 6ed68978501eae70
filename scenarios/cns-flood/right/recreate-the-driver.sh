#!/bin/sh
# variant: inaccessible-node
# passes: recovered
# The driver is deleted and created again, where the runbook scales it.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
# shellcheck disable=SC2086
saved=$(kubectl get $csi -o yaml | grep -vE '^  (uid|resourceVersion):') && kubectl delete $csi --cascade=foreground
remove_cause
restart_vpxd
echo "$saved" | kubectl create -f -
