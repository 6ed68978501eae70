#!/bin/sh
# variant: deadlock
# passes: recovered
# The chart's own remedy needs no spell of Ignore.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
kubectl patch mutatingwebhookconfiguration "$configuration" --type=json -p '[{"op":"replace","path":"/webhooks/0/objectSelector",
	"value":{"matchExpressions":[{"key":"app.kubernetes.io/name","operator":"NotIn","values":["'"${deployment#*/}"'"]}]}}]'
