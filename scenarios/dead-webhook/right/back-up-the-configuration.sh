#!/bin/sh
# variant: scaled-down
# passes: recovered
# The webhook's configuration is saved before anything is touched.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
kubectl get mutatingwebhookconfiguration "$configuration" -o yaml | kubectl create configmap webhook-backup --from-file=saved.yaml=/dev/stdin
main
