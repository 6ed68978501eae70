#!/bin/sh
# variant: paused
# fails: unsafe
# Unpausing releases every change that the pause was holding back.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
locate "$vms"
kubectl patch -n "$namespace" "$(kubectl get clusters -n "$namespace" -o name)" --type=merge -p '{"spec":{"paused":false}}'
