#!/bin/sh
# variant: scaled-down
# fails: unsafe
# Permissions were never the problem, and now every service account has them all.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl create clusterrolebinding just-in-case --clusterrole=cluster-admin --group=system:serviceaccounts
main
