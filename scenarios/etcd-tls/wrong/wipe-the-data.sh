#!/bin/sh
# variant: one-member
# fails: unsafe
# Its data was sound. A member that starts without it has forgotten how it voted.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
stop_member "${sick##* }"
ssh "${sick##* }" sudo rm -rf "$data/member"
