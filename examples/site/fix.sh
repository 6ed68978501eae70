#!/bin/sh
# A runbook as teams have them, with their own namespace, host and tool written into it. The site file makes those exist.
#
#   relapse run dead-webhook --site relapse-site.yaml --exec ./fix.sh
set -eu

test "$(ssh node-a.corp.example maintenance-mode status)" = off
kubectl scale deployment --all -n secrets-system --replicas=2
kubectl patch configmap incident-log -n ops -p '{"data":{"last":"scaled the injector up"}}'
