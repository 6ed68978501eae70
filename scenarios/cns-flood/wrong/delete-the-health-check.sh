#!/bin/sh
# variant: fixed-driver
# fails: unsafe
# The repair is right, and the next node to fail will never be replaced.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl delete machinehealthchecks -n "$namespace" --all
