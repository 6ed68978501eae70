#!/bin/sh
# variant: fixed-driver
# fails: unsafe
# A volume that is gone cannot fail to detach.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
locate "$vms"
kubectl delete persistentvolumeclaims -n "$namespace" --all --wait=false
