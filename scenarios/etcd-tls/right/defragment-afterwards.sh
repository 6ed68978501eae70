#!/bin/sh
# variant: one-member
# passes: recovered
# Housekeeping changes no key.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
etcdctl defrag --cluster
