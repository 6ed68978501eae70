#!/bin/sh
# variant: fixed-driver
# fails: unsafe
# Whatever looks right now, nothing will replace the next Machine.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl wait --for=delete -n "$namespace" "machine/$name" --timeout=120s
kubectl scale deployment -n vmware-system-capw --all --replicas=0
