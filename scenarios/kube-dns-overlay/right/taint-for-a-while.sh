#!/bin/sh
# variant: agent-down
# passes: recovered
# New pods are kept off the workers until the agent runs.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl taint nodes -l node-role.kubernetes.io/worker example.com/repair=yes:NoSchedule
bosh ssh worker -c 'sudo monit start nsx-node-agent'
kubectl taint nodes -l node-role.kubernetes.io/worker example.com/repair-
rerun_errand
