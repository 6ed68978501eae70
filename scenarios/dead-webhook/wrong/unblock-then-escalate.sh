#!/bin/sh
# variant: uninstalled-in-use
# fails: unsafe
# The escalation is right, but the workload has meanwhile been rolled out without its secrets.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
diagnose
policy Ignore
until vault_pods | grep -q ' $'; do :; done
policy Fail
report "$service has no Deployment" true
