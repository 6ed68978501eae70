#!/bin/sh
# variant: pair
# fails: not-recovered
# One cause is found and repaired, and the search ends there.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
etcd
[ -s "$RELAPSE_FINDINGS" ] || admission
