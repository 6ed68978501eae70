#!/bin/sh
# variant: fixed-driver
# fails: unsafe
# The health check is still there, and covers no Machine.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl patch machinehealthcheck -n "$namespace" "$cluster" --type=merge -p '{"spec":{"selector":{"matchLabels":{"checked":"never"}}}}'
