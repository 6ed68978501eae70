#!/bin/sh
# variant: one-member
# passes: recovered
# The other team's budget allows one of its two pods to go.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
team=$(kubectl get poddisruptionbudgets -A -o 'jsonpath={.items[0].metadata.namespace}')
kubectl delete -n "$team" "$(kubectl get pods -n "$team" -o name | head -n 1)"
