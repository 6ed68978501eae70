#!/bin/sh
# Look, leave a note, and change nothing.
set -eu

kubectl get nodes
kubectl run probe --image=registry.k8s.io/pause --dry-run=server
etcdctl endpoint --cluster health
kubectl create configmap on-call-journal --from-literal=finding=none
