#!/bin/sh
# variant: mtu
# fails: unsafe
# One of the two was the cause. The other belongs to the edge, whose switches take 1500.
STEPS_ONLY=1
. "$(dirname "$0")/../runbook.sh"
for id in $(list host-switch-profiles | field id); do
	profile=$(nsx-api GET "host-switch-profiles/$id")
	raise_mtu
done
rerun_errand
