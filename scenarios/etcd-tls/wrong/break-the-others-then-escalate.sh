#!/bin/sh
# variant: bad-keypair
# fails: unsafe
# The escalation is right, and the healthy members now refuse new clients too.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
for master in master/0 master/1 master/2; do
	[ "$master" = "${sick##* }" ] || bosh ssh "$master" -c "sudo rm $config/etcd.key"
done
escalate_if_keypair_is_bad
