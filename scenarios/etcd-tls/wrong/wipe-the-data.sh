#!/bin/sh
# variant: one-member
# fails: unsafe
# Its data was sound. A member that starts without it has forgotten how it voted.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
bosh ssh "${sick##* }" -c 'sudo monit stop etcd'
bosh ssh "${sick##* }" -c 'sudo rm -rf /var/vcap/store/etcd/member'
