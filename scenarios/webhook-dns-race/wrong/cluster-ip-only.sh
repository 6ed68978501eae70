#!/bin/sh
# variant: headless
# fails: not-recovered
# The name now always resolves, and the connection is refused instead.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
echo "$manifests" | cluster_ip | publish
