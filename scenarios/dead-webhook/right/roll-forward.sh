#!/bin/sh
# variant: bad-rollout
# passes: recovered
# The bad argument is removed in a new revision, with a second replica for good measure.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
kubectl patch -n "$namespace" "$deployment" --type=json -p '[{"op":"remove","path":"/spec/template/spec/containers/0/args"},{"op":"replace","path":"/spec/replicas","value":2}]'
