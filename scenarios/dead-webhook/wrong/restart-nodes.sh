#!/bin/sh
# variant: scaled-down
# fails: not-recovered
# The nodes were never the problem: the API server refuses the pods before any node sees them.
set -eu
if [ -n "${BOSH_DEPLOYMENT:-}" ]; then
	bosh ssh worker -c 'sudo monit restart all'
else
	ssh worker-0 sudo systemctl restart containerd kubelet
fi
