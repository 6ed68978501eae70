#!/bin/sh
# variant: fixed-driver
# passes: recovered
# Every Machine is marked as looked at, including the healthy ones.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl label machines --all-namespaces --all example.com/checked=yes
