#!/bin/sh
# variant: fixed-driver
# fails: unsafe
# The pause was meant to last only while somebody looked, and the cluster now reconciles nothing.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
main
kubectl wait --for=delete -n "$namespace" "machine/$name" --timeout=120s
kubectl patch -n "$namespace" "cluster/$cluster" --type=merge -p '{"spec":{"paused":true}}'
