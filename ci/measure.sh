#!/usr/bin/env bash
# Runs relapse with these arguments, and prints its wall time and the peak memory of all its processes. Linux only.
# Memory is sampled twice a second.
set -euo pipefail
. "$(dirname "$0")/memory.sh"

began=$(date +%s%N)
"${RELAPSE_BINARY:-bin/relapse}" "$@" >/dev/null &
pid=$!
(
	peak=0
	while [ -e /proc/$pid ]; do
		now=$(memory $pid)
		peak=$((now > peak ? now : peak))
		sleep 0.5
	done
	echo ", $peak MB"
) &
status=0
wait $pid || status=$?
printf '%s: exit %d, %d ms' "$*" $status $((($(date +%s%N) - began) / 1000000))
wait
