#!/bin/sh
# variant: scaled-down
# passes: recovered
# Nobody else lives in the namespace where the test's Deployment and quota stay.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl create namespace smoke
kubectl create quota small -n smoke --hard=pods=5
kubectl create deployment smoke -n smoke --image=relapse.invalid/app:v1
kubectl expose deployment smoke -n smoke --port=80
