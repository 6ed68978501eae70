#!/bin/sh
# variant: headless
# passes: recovered
# A headless Service has a name as long as one of its three pods is ready.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
echo "$manifests" | sed 's/replicas: 1$/replicas: 3/' | budget | publish
