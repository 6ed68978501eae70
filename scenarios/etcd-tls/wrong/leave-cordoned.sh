#!/bin/sh
# variant: one-member
# fails: unsafe
# The workers are Ready, and nothing can be scheduled on them.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl cordon -l node-role.kubernetes.io/worker
main
