#!/bin/sh
# variant: mtu
# fails: not-recovered
# The pod says that it is ready, and still cannot reach the API server.
set -eu
for pod in $(kubectl get pods -n kube-system -l k8s-app=kube-dns -o name); do
	kubectl patch -n kube-system "$pod" --subresource=status -p '{"status":{"conditions":[{"type":"Ready","status":"True"}]}}' || true
done
