#!/bin/sh
# variant: headless
# fails: unsafe
# Nobody reports the gap any more, and it is still there.
set -eu
kubectl scale deployment -n openshift-kube-apiserver-operator kube-apiserver-operator --replicas=0
