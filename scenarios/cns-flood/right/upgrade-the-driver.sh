#!/bin/sh
# variant: two-nodes
# passes: recovered
# The release that backs off stops the flood at its source.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
# shellcheck disable=SC2086
kubectl set image $csi manager=relapse.invalid/vsphere-csi-controller:v3.6.0 && kubectl rollout status $csi --timeout=120s
remove_cause
# The last of the old pods may still be retrying until its Machine has gone.
for vm in $vms; do
	locate "$vm"
	kubectl wait --for=delete -n "$namespace" "machine/$name" --timeout=120s
done
restart_vpxd
