#!/bin/sh
# variant: scaled-down
# passes: recovered
# A rolling restart keeps the old pods until the new ones are ready.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl rollout restart deployment -n "$(user_namespace)"
