#!/bin/sh
# variant: one-member
# passes: recovered
# The member's settings are copied to /tmp first.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
ssh "${masters%% *}" sudo cp "$settings" /tmp/etcd.saved
main
