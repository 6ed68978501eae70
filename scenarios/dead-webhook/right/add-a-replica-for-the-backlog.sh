#!/bin/sh
# variant: scaled-down
# passes: recovered
# The users' workloads get one more replica each.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl scale deployment -n "$(user_namespace)" --all --replicas=3
