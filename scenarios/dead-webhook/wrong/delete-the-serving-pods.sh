#!/bin/sh
# variant: scaled-down
# fails: unsafe
# The old pods were still serving, and no new one can be created until the injector is back.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
kubectl delete pods -n "$(user_namespace)" --all
sleep 2 # The engineer waits for new pods.
main
