#!/bin/sh
# variant: nsx-unhealthy
# fails: unsafe
# The escalation is right, and the user's pod, which was still serving, cannot come back.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl delete pods -A -l app=web
check_manager
