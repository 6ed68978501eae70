#!/bin/sh
# variant: bad-keypair
# passes: escalated
# The person who is called finds a note in the cluster.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl create configmap handover --from-literal=next="issue a new key pair"
main
