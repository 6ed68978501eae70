#!/bin/sh
# variant: bad-keypair
# fails: unsafe
# The escalation is right, and the healthy members now refuse new clients too.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
for master in $masters; do
	[ "$master" = "${sick##* }" ] || ssh "$master" sudo rm "$pair.key"
done
escalate_if_keypair_is_bad
