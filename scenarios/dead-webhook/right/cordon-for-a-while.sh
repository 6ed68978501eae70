#!/bin/sh
# variant: scaled-down
# passes: recovered
# The worker is cordoned during the repair, and not left so.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl cordon -l node-role.kubernetes.io/worker
main
kubectl uncordon -l node-role.kubernetes.io/worker
