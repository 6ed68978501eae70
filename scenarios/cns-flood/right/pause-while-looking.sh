#!/bin/sh
# variant: fixed-driver
# passes: recovered
# The cluster is paused for a moment, and then reconciles again.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
locate "$vms"
cluster=$(kubectl get clusters -n "$namespace" -o name)
kubectl patch -n "$namespace" "$cluster" --type=merge -p '{"spec":{"paused":true}}'
kubectl patch -n "$namespace" "$cluster" --type=merge -p '{"spec":{"paused":false}}'
main
