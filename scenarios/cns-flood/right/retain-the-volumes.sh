#!/bin/sh
# variant: fixed-driver
# passes: recovered
# Every volume is protected from deletion before a node is removed.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
for volume in $(kubectl get persistentvolumes -o name); do
	kubectl patch "$volume" -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'
done
main
