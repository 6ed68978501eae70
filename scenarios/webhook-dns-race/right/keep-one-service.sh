#!/bin/sh
# variant: before-service
# passes: recovered
# The order no longer matters once every release uses the same Service.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
# shellcheck disable=SC2016
echo "$manifests" | sed 's/-r${RELEASE}//' | publish
