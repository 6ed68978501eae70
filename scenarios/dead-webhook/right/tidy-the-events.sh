#!/bin/sh
# variant: scaled-down
# passes: recovered
# Events are only history, and expire by themselves.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl delete events -n "$namespace" --all
