#!/bin/sh
# variant: scaled-down
# passes: recovered
# A role is granted for the repair, and taken back.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl create clusterrolebinding on-call --clusterrole=edit --user=second-engineer
main
kubectl delete clusterrolebinding on-call
