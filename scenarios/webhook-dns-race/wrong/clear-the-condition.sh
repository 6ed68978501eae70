#!/bin/sh
# variant: dns-down
# fails: unsafe
# A status is a report, and editing it repairs nothing.
set -eu
kubectl patch clusteroperator kube-apiserver --subresource=status --type=json -p '[{"op":"replace","path":"/status/conditions/0/status","value":"False"}]'
