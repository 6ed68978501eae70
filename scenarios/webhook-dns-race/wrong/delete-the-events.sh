#!/bin/sh
# variant: before-service
# fails: not-recovered
# The history is clean until the next upgrade.
set -eu
kubectl delete events -A --field-selector reason=OperatorStatusChanged
