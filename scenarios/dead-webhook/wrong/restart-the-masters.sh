#!/bin/sh
# variant: scaled-down
# distribution: tkgi
# fails: unsafe
# Restarting every master at once takes etcd's quorum with it, and the repair hides that.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
bosh ssh master -c 'sudo monit stop all'
bosh ssh master -c 'sudo monit summary'
bosh ssh master -c 'sudo monit start all'
