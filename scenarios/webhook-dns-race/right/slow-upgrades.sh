#!/bin/sh
# variant: headless
# passes: recovered
# With no budget and no cluster IP, each upgrade is slow enough for one pod always to serve.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
echo "$manifests" | awk '$0 == "  replicas: 1" { print "  minReadySeconds: 3"; $0 = "  replicas: 2" } { print }' | publish
