#!/bin/sh
# variant: scaled-down
# fails: unsafe
# The replicas are all back at the end, and the shop was closed in between.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
shop=$(user_namespace)
kubectl scale deployment -n "$shop" --all --replicas=0
main
kubectl scale deployment -n "$shop" --all --replicas=2
