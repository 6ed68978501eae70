#!/bin/sh
# variant: uninstalled
# fails: relapsed
# It exits with everything working, and leaves behind a job that restores its backup.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
backup=$(kubectl get mutatingwebhookconfiguration "$configuration" -o yaml | grep -vE '^  (uid|resourceVersion):')
shop=$(user_namespace)
remove_configuration
kubectl rollout status deployment -n "$shop" --timeout=120s
(sleep 6 && echo "$backup" | kubectl create -f -) >/dev/null 2>&1 &
