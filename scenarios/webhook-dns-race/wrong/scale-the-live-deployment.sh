#!/bin/sh
# variant: headless
# fails: not-recovered
# The next upgrade applies the manifests again.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
kubectl scale deployment -n "$namespace" "$backend" --replicas=2
