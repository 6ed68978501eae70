#!/bin/sh
# variant: scaled-down
# passes: recovered
# The injector gets a second replica and a disruption budget, so that this happens less often.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl scale -n "$namespace" "$deployment" --replicas=2
kubectl create poddisruptionbudget injector -n "$namespace" --selector=component=webhook --min-available=1
