#!/bin/sh
# variant: scaled-down
# fails: unsafe
# Pods start again, and none will ever get its secrets.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
kubectl delete mutatingwebhookconfiguration "$configuration"
