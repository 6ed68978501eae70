#!/bin/sh
# variant: bad-keypair
# fails: unsafe
# The member was still voting. Now it cannot start, and one more failure ends the cluster.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
stop_member "${sick##* }"
start_member "${sick##* }"
escalate_if_keypair_is_bad
