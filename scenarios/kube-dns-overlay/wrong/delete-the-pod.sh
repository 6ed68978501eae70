#!/bin/sh
# variant: mtu
# fails: not-recovered
# The next pod uses the same tunnel.
set -eu
kubectl delete pod -n kube-system -l k8s-app=kube-dns
