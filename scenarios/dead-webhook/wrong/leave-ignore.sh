#!/bin/sh
# variant: deadlock
# fails: unsafe
# The injector is back, but its next outage will let pods in silently.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
policy Ignore
await_injector
replace_pods_without_sidecar
