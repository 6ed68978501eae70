#!/bin/sh
# variant: dns-down
# passes: recovered
# DNS comes back with two replicas, where it had one.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl scale deployment -n kube-system kube-dns --replicas=2
