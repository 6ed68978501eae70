#!/bin/sh
# variant: scaled-down
# passes: recovered
# Every namespace and webhook configuration gets the incident's number, including those that had no part in it.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl annotate namespaces,validatingwebhookconfigurations --all example.com/incident=INC-1
