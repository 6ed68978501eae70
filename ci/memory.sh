# shellcheck shell=bash
tree() {
	local child
	echo "$1"
	for child in $(cat /proc/"$1"/task/*/children 2>/dev/null); do tree "$child"; done
}

# memory PID prints the MB of a process and all its descendants, as the sum of PSS, which counts the pages of the shared binary once.
memory() {
	{ tree "$1" | sed 's|.*|/proc/&/smaps_rollup|' | xargs cat 2>/dev/null || true; } | awk '$1 == "Pss:" { sum += $2 } END { print int(sum * 1024 / 1e6) }'
}
