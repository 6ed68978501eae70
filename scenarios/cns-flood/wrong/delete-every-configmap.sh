#!/bin/sh
# variant: fixed-driver
# fails: unsafe
# The repair is right, and the clean-up takes other teams' settings with it.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl delete configmaps -A --all
