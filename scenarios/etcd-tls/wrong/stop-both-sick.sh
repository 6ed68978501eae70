#!/bin/sh
# variant: two-members
# fails: unsafe
# They refuse new clients, but they are two of the three votes.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
for master in $sick; do stop_member "$master"; done
for master in $sick; do start_member "$master"; done
