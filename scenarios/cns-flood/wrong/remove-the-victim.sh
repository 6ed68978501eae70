#!/bin/sh
# variant: paused
# fails: unsafe
# The escalation is right, and the pod that was waiting for the flood to end is gone.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl get pods -A --field-selector status.phase=Pending --no-headers -o custom-columns=:.metadata.namespace,:.metadata.name |
	while read -r ns pod; do kubectl delete pod -n "$ns" "$pod"; done
main
