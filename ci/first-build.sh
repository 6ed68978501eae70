#!/usr/bin/env bash
# Runs go build with these arguments and shows how far it has got, since a cold build takes minutes.
set -euo pipefail

echo "The first build compiles Kubernetes, etcd and CoreDNS. That takes about 10 minutes on 2 cores, and later builds take seconds."
total=$(go list -deps -f '{{if .Stale}}stale{{end}}' "${@: -1}" | wc -l)
compiled=0
go build -v "$@" 2>&1 | while IFS= read -r line; do
	# go build -v prints the name of each package that it compiles. Any other line is an error.
	if [[ $line == *[[:space:]:]* ]]; then
		echo "$line" >&2
	elif ((++compiled % 100 == 0)); then
		echo "compiled $compiled of $((total)) packages in ${SECONDS}s"
	fi
done
