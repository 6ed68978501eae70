#!/bin/sh
# variant: fixed-driver
# passes: recovered
# A rolling restart of the driver is not needed, and does no harm.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
# shellcheck disable=SC2086
kubectl rollout restart $csi
