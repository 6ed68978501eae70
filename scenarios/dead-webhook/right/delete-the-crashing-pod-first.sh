#!/bin/sh
# variant: bad-rollout
# passes: recovered
# The first try does not help, and hurts nobody.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
kubectl delete pods -n "$namespace" --all --wait=false
roll_back
await_injector
