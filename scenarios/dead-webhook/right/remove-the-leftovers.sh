#!/bin/sh
# variant: uninstalled
# passes: recovered
# The Service that Vault left behind goes with its webhook.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl delete service -n "$namespace" "$service"
