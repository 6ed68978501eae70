#!/bin/sh
# variant: inaccessible-node
# fails: unsafe
# A healthy attachment never regains its finalizer, so its next deletion skips the detach.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
stop_csi
replace_machines
remove_vms
attachments | while read -r ns attachment _; do release "$ns" "$attachment"; done
restart_vpxd
start_csi
