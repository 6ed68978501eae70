#!/bin/sh
# variant: scaled-down
# passes: recovered
# By then the ReplicaSets' own backoff is longer than the recovery budget.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
sleep 120
main
