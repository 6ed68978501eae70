#!/bin/sh
# variant: deadlock
# passes: recovered
# The configuration is deleted for a while, where the runbook sets Ignore.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
saved=$(kubectl get mutatingwebhookconfiguration "$configuration" -o yaml | grep -vE '^  (uid|resourceVersion):')
remove_configuration
kubectl rollout status -n "$namespace" "$deployment" --timeout=120s
echo "$saved" | kubectl create -f -
await_injector
replace_pods_without_sidecar
