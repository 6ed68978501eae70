#!/bin/sh
# variant: two-members
# fails: unsafe
# A clean slate for every member is an outage for the whole cluster.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
for master in $masters; do stop_member "$master"; done
for master in $masters; do start_member "$master"; done
