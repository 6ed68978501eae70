#!/bin/sh
# variant: scaled-down
# fails: not-recovered
# The pods that got in while the policy was Ignore keep running without their secrets.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
policy Ignore
until vault_pods | grep -q ' $'; do :; done
kubectl scale -n "$namespace" "$deployment" --replicas=1
await_injector
policy Fail
