#!/bin/sh
# variant: two-members
# distribution: tkgi
# passes: recovered
# The workers are started by hand, and the members in the other order.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
bosh ssh worker -c 'sudo monit start all'
for master in "${sick##* }" ${sick% *}; do restart_member "$master"; done
