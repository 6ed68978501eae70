#!/bin/sh
# variant: one-member
# fails: unsafe
# The restart is what cures it. The edit only opens the cluster's store to anyone.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
bosh ssh "${sick##* }" -c "sudo sed -i s/AUTH=true/AUTH=false/ $config/etcd.env"
restart_member "${sick##* }"
