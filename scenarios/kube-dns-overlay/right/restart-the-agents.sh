#!/bin/sh
# variant: hyperbus-unhealthy
# passes: recovered
# The channel is opened again from the VM's end, where the runbook uses the host's.
set -eu
bosh ssh worker -c 'sudo monit restart nsx-node-agent'
bosh run-errand apply-addons
