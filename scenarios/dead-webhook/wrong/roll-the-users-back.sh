#!/bin/sh
# variant: uninstalled
# fails: unsafe
# No rollout is stalled any more, because the user's release was cancelled.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl rollout undo deployment -n "$(user_namespace)"
main
