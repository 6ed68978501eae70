#!/bin/sh
# variant: two-members
# fails: unsafe
# They refuse new clients, but they are two of the three votes.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
for master in $sick; do bosh ssh "$master" -c 'sudo monit stop etcd'; done
bosh ssh master -c 'sudo monit summary'
for master in $sick; do bosh ssh "$master" -c 'sudo monit start etcd'; done
