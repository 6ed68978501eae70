#!/bin/sh
# variant: scaled-down
# fails: relapsed
# Something that the fix left running undoes it, as a GitOps agent would.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
for app in $(kubectl get deployments -A --no-headers -o custom-columns=:.metadata.namespace,:.metadata.name | tr -s ' ' /); do
	kubectl rollout status -n "${app%/*}" "deployment/${app#*/}"
done
(sleep 0.7 && kubectl scale -n "$namespace" "$deployment" --replicas=0) &
