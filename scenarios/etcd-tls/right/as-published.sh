#!/bin/sh
# variant: two-members
# passes: recovered
# The published commands, with no sudo and no waiting.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
for master in $sick; do
	bosh ssh "$master" -c 'monit stop etcd'
	bosh ssh "$master" -c 'monit start etcd'
done
bosh ssh master/1 -c 'etcdctl endpoint --cluster health -w table'
