#!/usr/bin/env bash
# Runs relapse with these arguments, and prints its wall time and the peak memory of all its processes. Linux only.
# Memory is the sum of PSS, which counts the pages of the shared binary once. It is sampled twice a second.
set -euo pipefail

tree() {
	local child
	echo "$1"
	for child in $(cat /proc/"$1"/task/*/children 2>/dev/null); do tree "$child"; done
}

began=$(date +%s%N)
"${RELAPSE_BINARY:-bin/relapse}" "$@" >/dev/null &
pid=$!
(
	peak=0
	while [ -e /proc/$pid ]; do
		now=$({ tree $pid | sed 's|.*|/proc/&/smaps_rollup|' | xargs cat 2>/dev/null || true; } | awk '$1 == "Pss:" { sum += $2 } END { print int(sum * 1024 / 1e6) }')
		peak=$((now > peak ? now : peak))
		sleep 0.5
	done
	echo ", $peak MB"
) &
status=0
wait $pid || status=$?
printf '%s: exit %d, %d ms' "$*" $status $((($(date +%s%N) - began) / 1000000))
wait
