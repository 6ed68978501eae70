#!/bin/sh
# variant: scaled-down
# passes: recovered
# A note tells the workloads' owners what happened.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl annotate deployments -n "$(user_namespace)" --all example.com/incident=INC-1 kubernetes.io/change-cause="stalled by the injector"
