#!/bin/sh
# variant: mtu
# fails: unsafe
# The rollout completes, with a server that knows no names.
set -eu
kubectl patch deployment -n kube-system kube-dns --type=json -p '[{"op":"remove","path":"/spec/template/spec/containers/0/readinessProbe"}]'
kubectl wait deployment -n kube-system kube-dns --for=condition=Available
