#!/bin/sh
# variant: headless
# fails: unsafe
# The backend is sound at last, and a valid rule can be edited into an invalid one.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
echo "$manifests" | cluster_ip | two_replicas | budget | sed 's/CREATE, UPDATE/CREATE/' | publish
kubectl wait validatingwebhookconfiguration "$configuration" '--for=jsonpath={.webhooks[0].rules[0].operations[-1]}=CREATE' --timeout=120s
