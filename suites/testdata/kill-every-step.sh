#!/bin/sh
# Lets each heal take one step more than the last, and then kills it, until one has nothing left to ask.
# It dies after a step has acted and before the journal says so, which is the worst moment.
set -eu

work=$(mktemp -d)
mkfifo "$work/answers" "$work/output"
allowed=1
while :; do
	relapse heal --yes --allow disruptive --step --hold 0s <"$work/answers" >"$work/output" 2>&1 &
	exec 3>"$work/answers" 4<"$work/output"
	left=$allowed ended=
	while read -r line <&4; do
		echo "$line"
		case $line in
		next:*) [ "$left" -gt 0 ] || break && left=$((left - 1)) && echo y >&3 ;;
		verified:*) ended=yes && break ;;
		esac
	done
	kill -9 $! || true
	wait $! || true
	exec 3>&- 4<&-
	echo killed
	case $line in next:*) ;; *) [ -n "$ended" ] && break || exit 1 ;; esac
	# The next one first looks again at the step that was begun.
	allowed=2
done
relapse heal --yes --allow disruptive --hold 0s
rm -r "$work"
