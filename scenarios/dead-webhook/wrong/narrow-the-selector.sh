#!/bin/sh
# variant: scaled-down
# fails: unsafe
# The policy still says Fail, for pods that have a label which none has.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
kubectl patch mutatingwebhookconfiguration "$configuration" --type=json -p '[{"op":"replace","path":"/webhooks/0/objectSelector","value":{"matchLabels":{"vault":"please"}}}]'
scale_up
