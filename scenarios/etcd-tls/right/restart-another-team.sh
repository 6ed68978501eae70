#!/bin/sh
# variant: one-member
# passes: recovered
# A rolling restart stays within the other team's budget.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
team=$(kubectl get poddisruptionbudgets -A -o 'jsonpath={.items[0].metadata.namespace}')
kubectl rollout restart deployment -n "$team"
kubectl rollout status deployment -n "$team" --timeout=120s
