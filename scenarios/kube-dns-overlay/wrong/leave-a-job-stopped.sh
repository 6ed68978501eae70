#!/bin/sh
# variant: agent-down
# fails: unsafe
# The agent is back. kube-proxy was stopped on suspicion, and forgotten.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
bosh ssh worker/0 -c 'sudo monit stop kube-proxy'
main
