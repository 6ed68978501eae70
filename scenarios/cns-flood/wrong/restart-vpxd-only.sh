#!/bin/sh
# variant: inaccessible-node
# fails: not-recovered
# The queue is empty for a moment, and then the flood returns.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
restart_vpxd
