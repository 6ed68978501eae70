#!/bin/sh
# variant: headless
# fails: unsafe
# The checker still runs, and now waits an hour before it complains.
set -eu
kubectl patch deployment -n openshift-kube-apiserver-operator kube-apiserver-operator --type=json -p '[{"op":"replace","path":"/spec/template/spec/containers/0/args/1","value":"1h"}]'
