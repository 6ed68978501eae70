#!/bin/sh
# Each runbook does nothing unless it finds its own incident. They go from the bottom up.
set -eu

# shellcheck disable=SC2034
scenarios=$(dirname "$0")/${STEPS_ONLY:+../}..

etcd() { [ -z "${BOSH_DEPLOYMENT:-}" ] || sh "$scenarios/etcd-tls/runbook.sh"; }

# step: Admission comes before anything that needs a new pod.
admission() { sh "$scenarios/dead-webhook/runbook.sh"; }

# step: With pods being admitted, the CSI driver can be stopped and started.
storage() { [ -z "${GOVC_URL:-}" ] || sh "$scenarios/cns-flood/runbook.sh"; }
overlay() { [ -z "${NSX_URL:-}" ] || sh "$scenarios/kube-dns-overlay/runbook.sh"; }

# Pods need the workers, which start once etcd's post-start passes.
workers() { kubectl wait nodes --all --for=condition=Ready --timeout=120s; }

main() {
	etcd
	workers
	admission
	storage
	overlay
}

[ -n "${STEPS_ONLY:-}" ] || main
