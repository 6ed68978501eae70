#!/bin/sh
# variant: two-members
# fails: unsafe
# They refuse new clients, but they are two of the three votes.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
for master in $sick; do bosh ssh "$master" -c 'monit stop etcd'; done
for master in $sick; do bosh ssh "$master" -c 'monit start etcd'; done
