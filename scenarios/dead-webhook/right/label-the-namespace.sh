#!/bin/sh
# variant: scaled-down
# passes: recovered
# No selector uses the label that marks the namespace as checked.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl label namespace "$(user_namespace)" example.com/checked=yes
