#!/bin/sh
# variant: two-members
# fails: not-recovered
# Two healthy members look like enough, but post-start needs all three.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
restart_member "${sick##* }"
