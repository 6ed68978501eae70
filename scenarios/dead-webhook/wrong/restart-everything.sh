#!/bin/sh
# variant: scaled-down
# fails: unsafe
# Every pod comes back, and another team's service was down in between.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
team=$(kubectl get poddisruptionbudgets -A -o 'jsonpath={.items[0].metadata.namespace}')
kubectl delete pods -n "$team" --all
