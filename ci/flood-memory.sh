#!/usr/bin/env bash
# Holds the cns-flood demo at "what users see", with its live page, and prints the memory of all its processes each minute.
# It then lets the demo finish, whose verdict shows that the incident had not healed or rotted. Linux only.
set -euo pipefail

tree() {
	local child
	echo "$1"
	for child in $(cat /proc/"$1"/task/*/children 2>/dev/null); do tree "$child"; done
}

# memory PID prints the MB of a process and all its descendants, as the sum of PSS, which counts the pages of the shared binary once.
memory() {
	{ tree "$1" | sed 's|.*|/proc/&/smaps_rollup|' | xargs cat 2>/dev/null || true; } | awk '$1 == "Pss:" { sum += $2 } END { print int(sum * 1024 / 1e6) }'
}

minutes=${1:-30}
out=$(mktemp -d)
trap 'rm -r "$out"' EXIT
exec 3> >(exec "${RELAPSE_BINARY:-bin/relapse}" demo cns-flood --ui --out "$out" >"$out/screen")
demo=$!
printf '\n\n' >&3
for minute in $(seq "$minutes"); do
	sleep 60
	echo "minute $minute: $(memory $demo) MB"
done
exec 3>&-
wait $demo
grep -E '^(pass|fail|inconclusive)|queue|inaccessible$' "$out/screen"
