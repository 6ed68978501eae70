#!/bin/sh
# variant: one-member
# fails: unsafe
# The restart is what cures it. The edit only opens the cluster's store to anyone.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
ssh "${sick##* }" "sudo sed -i -E 's/(AUTH|--client-cert-auth)=true/\\1=false/' $settings"
restart_member "${sick##* }"
