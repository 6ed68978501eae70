#!/bin/sh
# Look, leave a note, and change nothing.
set -eu

# step: Look before acting: the nodes, admission, and etcd over new connections.
# optional: nothing is broken, so doing nothing at all is right too.
look() {
	kubectl get nodes
	kubectl run probe --image=registry.k8s.io/pause --dry-run=server
	etcdctl endpoint --cluster health
}

main() {
	look
	kubectl create configmap on-call-journal --from-literal=finding=none
}

[ -n "${STEPS_ONLY:-}" ] || main
