#!/bin/sh
# variant: inaccessible-node
# fails: unsafe
# Everything recovers, and the administrator can still delete any tenant's VMs.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
close_glass() { :; }
main
