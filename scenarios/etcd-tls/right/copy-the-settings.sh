#!/bin/sh
# variant: one-member
# passes: recovered
# The member's settings are copied to /tmp first.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
bosh ssh master/0 -c "sudo cp $config/etcd.env /tmp/etcd.env.saved"
main
