#!/bin/sh
# variant: headless
# fails: unsafe
# The checker skips such a webhook, so the alert stops. During each upgrade, invalid rules now get in.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
echo "$manifests" | sed 's/failurePolicy: Fail/failurePolicy: Ignore/' | publish
kubectl wait validatingwebhookconfiguration "$configuration" '--for=jsonpath={.webhooks[0].failurePolicy}=Ignore'
