#!/bin/sh
# variant: two-members
# distribution: kubeadm
# fails: not-recovered
# The pods come back at once, because they are only the kubelet's picture of containers that never stopped.
set -eu
kubectl delete pods -n kube-system -l component=etcd
