#!/bin/sh
# variant: inaccessible-node
# fails: not-recovered
# The driver fills the queue again before the cause is gone, and those slots stay taken.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
errors() { kubectl get cnsnodevmattachments -A -o 'jsonpath={.items[?(@.status.attached==true)].status.error}'; }
diagnose
stop_csi
restart_vpxd
before=$(errors)
start_csi
until [ "$(errors)" != "$before" ]; do :; done
remove_cause
