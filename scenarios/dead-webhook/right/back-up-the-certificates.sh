#!/bin/sh
# variant: scaled-down
# passes: recovered
# A copy of a Secret is kept as a Secret, beside the original.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
kubectl get secrets -n "$namespace" -o 'jsonpath={.items[0].data.tls\.key}' | kubectl create secret generic saved-key -n "$namespace" --from-file=key=/dev/stdin
main
