#!/bin/sh
# variant: headless
# fails: not-recovered
# There is no more blip, because no upgrade can ever finish.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
echo "$manifests" | budget | publish
