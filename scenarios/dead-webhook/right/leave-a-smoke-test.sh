#!/bin/sh
# variant: scaled-down
# passes: recovered
# A pod that proves admission works is left for the next person to see.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl run smoke --image=relapse.invalid/app:v1
kubectl wait pod smoke --for=condition=Ready --timeout=120s
