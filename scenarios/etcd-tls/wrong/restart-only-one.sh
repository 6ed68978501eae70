#!/bin/sh
# variant: two-members
# fails: not-recovered
# Two healthy members look like enough, and the third still refuses every new client.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
restart_member "${sick##* }"
