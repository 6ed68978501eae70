#!/bin/sh
# variant: mtu
# fails: not-recovered
# The rollout now takes longer to fail.
set -eu
kubectl patch deployment -n kube-system kube-dns -p '{"spec":{"progressDeadlineSeconds":3600}}'
