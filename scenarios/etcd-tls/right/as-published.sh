#!/bin/sh
# variant: two-members
# distribution: tkgi
# passes: recovered
# The published commands, as an operator types them on each sick master.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
for master in $sick; do
	bosh ssh "$master" <<-'TYPED'
		sudo -i
		monit stop etcd
		monit start etcd
		monit summary
	TYPED
done
bosh ssh master/1 -c 'etcdctl endpoint --cluster health -w table'
