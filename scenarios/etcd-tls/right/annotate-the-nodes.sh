#!/bin/sh
# variant: one-member
# passes: recovered
# Each node gets a note.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl annotate nodes --all example.com/restarted-by=on-call
